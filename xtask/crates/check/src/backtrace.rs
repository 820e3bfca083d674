//! The backtraces that programs print themselves.

/// As gdb, the sanitizers and glibc's `backtrace_symbols` print one.
pub fn is_printed_frame(line: &str) -> bool {
    let number = line.trim_start().strip_prefix('#').and_then(|rest| rest.split_once(' '));
    number.is_some_and(|(number, _)| number.parse::<u32>().is_ok()) || line.ends_with(']') && line.contains(")[0x")
}

/// gdb names each thread, and quotes each frame's line of source after its number.
pub fn drop_gdb_remarks(lines: &mut Vec<String>) {
    let mut follows_frame = false;
    lines.retain(|line| {
        let is_source = line.split([' ', '\t']).next().is_some_and(|number| number.parse::<u32>().is_ok());
        let is_gdbs = follows_frame && is_source || line.starts_with("[New LWP ");
        follows_frame = is_printed_frame(line) && line.contains(") at ");
        !is_gdbs
    });
}
