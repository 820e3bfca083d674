//! The natural order of names, in which `layer3` comes before `layer10`.

/// Bytes that sort as `name` should. Each run of digits is given its length first, and the name itself breaks ties.
pub fn natural_key(name: &str) -> Vec<u8> {
    let mut key = Vec::new();
    for run in name.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit()) {
        if run[0].is_ascii_digit() {
            let digits = &run[run.iter().take_while(|digit| **digit == b'0').count()..];
            key.push(b'0');
            key.extend((digits.len() as u32).to_be_bytes());
            key.extend(digits);
        } else {
            key.extend(run);
        }
    }
    key.push(0);
    key.extend(name.as_bytes());
    key
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_of_any_length_sort_by_value() {
        let huge = format!("layer{}", "9".repeat(40));
        let names =
            ["", "2", "10", "layer", "layer0", "layer03", "layer3", "layer3.b2", "layer3.b11", "layer10", &huge];
        assert!(names.map(natural_key).is_sorted_by(|a, b| a < b));
    }
}
