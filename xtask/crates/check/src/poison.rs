//! The errors after which CUDA and HIP fail every further call of a process.

/// By the runtime's text for each, by its names in the runtime's and the driver's interfaces, and as ROCm prints a fault.
pub const POISONED_CONTEXT: &str = concat!(
    "an illegal (memory access|instruction) was encountered",
    "|device-side assert triggered",
    "|unspecified launch failure",
    "|misaligned address",
    "|hardware stack error",
    "|invalid program counter",
    "|operation not supported on global/shared address space",
    "|uncorrectable (ECC|NVLink) error",
    "|the launch timed out and was terminated",
    "|(cuda|hip)Error(IllegalAddress|IllegalInstruction|Assert|LaunchFailure|LaunchTime[oO]ut|MisalignedAddress",
    "|HardwareStackError|InvalidPc|InvalidAddressSpace|ECCUncorrectable|ECCNotCorrectable)",
    "|CUDA_ERROR_(ILLEGAL_ADDRESS|ILLEGAL_INSTRUCTION|ASSERT|LAUNCH_FAILED|LAUNCH_TIMEOUT|MISALIGNED_ADDRESS",
    "|HARDWARE_STACK_ERROR|INVALID_PC|INVALID_ADDRESS_SPACE|ECC_UNCORRECTABLE)",
    "|Memory access fault by GPU",
    "|HSA_STATUS_ERROR_(MEMORY_APERTURE_VIOLATION|MEMORY_FAULT|ILLEGAL_INSTRUCTION|EXCEPTION)",
);
