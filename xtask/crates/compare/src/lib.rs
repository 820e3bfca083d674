//! Compares files of tensors, in bounded memory. It reads their formats; the work on each element is `tensor`'s.

mod comparison;
mod file;
mod golden;
mod header;
mod npy;
mod npz;
mod order;
mod pair;
mod reader;
mod report;
mod safetensors;
mod settings;
mod stream;

pub use xtask_tensor::{Dtype, Tolerance};

pub use self::comparison::{Comparison, Folders};
pub use self::file::is_truncated;
pub use self::golden::{Blessed, Golden};
pub use self::pair::compare_files;
pub use self::report::{Bounds, Measured, Report, closest_call};
pub use self::settings::{Settings, parse_dtypes};
