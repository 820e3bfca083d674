//! `isolation = "session"`: the command that runs many tests in one process.

use xtask_model::{Batch, BatchReader, Batcher, NativeTest, Process};

use super::flags;
use super::split::Splitter;

/// Linux takes no word over 128 KiB, and a remote shell gets the whole command as one.
const LONGEST_FILTER_WORD: usize = 64 << 10;

pub struct Batches;

impl Batcher for Batches {
    fn template(&self, test: &NativeTest, process: &Process) -> Option<Process> {
        if flags::is_special(&test.id) || test.id.contains('?') || test.id.contains('\n') || flags::repeats(process) {
            return None;
        }
        let mut template = process.clone();
        flags::remove_what_a_batch_sets(&mut template);
        Some(template)
    }

    fn plan<'b>(&self, batch: &'b Batch<'b>, template: &mut Process) -> Box<dyn BatchReader + 'b> {
        let ids: Vec<&str> = batch.tests.iter().map(|it| it.test.id.as_str()).collect();
        let mut filter = format!("--gtest_filter={}", ids.join(":"));
        if filter.len() > LONGEST_FILTER_WORD {
            let flag_file = batch.folder.join("flags");
            let flag = format!("--gtest_flagfile={}", flag_file.display());
            template.files.push((flag_file, std::mem::replace(&mut filter, flag)));
        }
        let words = &mut template.steps[0];
        words.extend([filter, "--gtest_color=yes".to_owned()]);
        words.push(format!("--gtest_output=json:{}", batch.report.display()));
        if let Some(seed) = batch.shuffle {
            // GoogleTest's seeds are 1 to 99,999.
            words.extend(["--gtest_shuffle".to_owned(), format!("--gtest_random_seed={}", seed % 99_999 + 1)]);
        }
        Box::new(Splitter::new(batch))
    }
}
