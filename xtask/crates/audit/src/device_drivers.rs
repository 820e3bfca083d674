//! The libraries that come with a device's driver. They must match the user's kernel module, and a copy would hide theirs.

use xtask_base::wildcard_matches;

/// File names up to `.so`.
const DRIVERS: [&str; 19] = [
    // NVIDIA
    "libcuda",
    "libcudadebugger",
    "libnvcuvid",
    "libnvoptix",
    "libnvidia-*",
    "libEGL_nvidia",
    "libGLX_nvidia",
    "libnvrm_*",
    // WSL
    "libdxcore",
    // Huawei Ascend
    "libascend_hal",
    "libdrvdsmi_host",
    "libdcmi",
    // Intel
    "libze_intel_gpu",
    "libze_intel_npu",
    "libze_intel_vpu",
    // Qualcomm
    "libadsprpc",
    "libcdsprpc",
    // Arm
    "libmali",
    "libGLES_mali",
];

/// `name` is a file's name or a SONAME.
pub fn is_driver(name: &str) -> bool {
    let Some((stem, _)) = name.split_once(".so") else { return false };
    // auditwheel adds a hash to the names of its copies.
    let stem = match stem.rsplit_once('-') {
        Some((start, hash)) if hash.len() == 8 && hash.chars().all(|c| c.is_ascii_hexdigit()) => start,
        _ => stem,
    };
    DRIVERS.iter().any(|driver| wildcard_matches(driver, stem))
}

#[cfg(test)]
mod tests {
    use super::is_driver;

    #[test]
    fn a_driver_is_known_under_each_of_its_names() {
        for name in ["libcuda.so", "libcuda.so.550.54.14", "libcuda-0a1b2c3d.so.1", "libnvidia-ml.so.1"] {
            assert!(is_driver(name), "{name}");
        }
        for name in ["libcudart.so.13", "libcuda_ops.so", "libcuda-ops.so", "libcuda.py"] {
            assert!(!is_driver(name), "{name}");
        }
    }
}
