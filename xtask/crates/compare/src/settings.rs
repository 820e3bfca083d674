//! What two tensors are held to.

use xtask_base::{Error, Fingerprint, Key, Result};
use xtask_tensor::{Dtype, Tolerance};

#[derive(Clone, Debug, Default)]
pub struct Settings {
    pub tolerance: Tolerance,
    pub min_cosine: Option<f64>,
    pub min_snr_db: Option<f64>,
    /// The share of a tensor's elements that may be out of tolerance.
    pub max_mismatch: Option<f64>,
    /// Whether two tensors of nothing but NaN or infinities are equal.
    pub allow_all_nan: bool,
    /// What raw or untyped data holds, on the actual side and on the reference's. No two of a side have one width.
    pub dtypes: [Vec<Dtype>; 2],
    /// For a caller that wants no more than the verdict. Measures that a bound needs are taken anyway.
    pub skips_measures: bool,
    /// How many of a file's tensors may be compared at once. With 0, as with 1, no thread is started.
    pub threads: usize,
}

impl Settings {
    pub fn has_bounds(&self) -> bool {
        self.min_cosine.is_some() || self.min_snr_db.is_some()
    }

    pub(crate) fn judges_elements(&self) -> bool {
        !self.has_bounds() || self.tolerance.is_given()
    }

    /// Refuses a limit that nothing would be held to.
    pub fn checked(self) -> Result<Settings> {
        if self.max_mismatch.is_some() && !self.judges_elements() {
            let error = Error::usage("`max_mismatch` would have no effect: beside a bound, elements are not judged");
            return Err(error.help("add `rtol`, `atol` or `ulp`, or remove `max_mismatch`"));
        }
        Ok(self)
    }
}

impl Fingerprint for Settings {
    fn add_to(&self, key: &mut Key) {
        let Settings {
            tolerance,
            min_cosine,
            min_snr_db,
            max_mismatch,
            allow_all_nan,
            dtypes,
            skips_measures: _,
            threads: _,
        } = self;
        let Tolerance { rtol, atol, ulp } = tolerance;
        key.add(&[rtol, atol, ulp, min_cosine, min_snr_db, max_mismatch, allow_all_nan]);
        for side in dtypes {
            key.add(&[&Vec::from_iter(side.iter().map(|dtype| (dtype.name, dtype.is_big_endian)))]);
        }
    }
}

/// Reads NumPy's and ml_dtypes' names, and NumPy's codes such as `>f4`.
pub fn parse_dtypes(names: &[String]) -> Result<Vec<Dtype>> {
    let mut dtypes: Vec<Dtype> = Vec::new();
    for name in names {
        let Some(dtype) = Dtype::named(name).or_else(|| Dtype::from_code(name)) else {
            return Err(Error::unknown("dtype", name, Dtype::all().iter().map(|dtype| dtype.name)));
        };
        if let Some(other) = dtypes.iter().find(|other| other.size == dtype.size) {
            let message = format!("`dtype` has both {other} and {dtype}, which untyped data cannot tell apart");
            return Err(Error::usage(message).help("name one type of each width"));
        }
        dtypes.push(dtype);
    }
    Ok(dtypes)
}
