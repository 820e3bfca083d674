//! Grep-style assertions, all judged in one pass over the log.

use std::path::Path;

use xtask_base::{
    Closest, Error, Excerpt, Exit, Finding, Fingerprint, Key, Result, fingerprint_fields, line_around, printable,
};

use crate::lines::{Block, Log};
use crate::pattern::Pattern;
use crate::search::{Rarity, Search};

/// Only a log that comes in blocks of this size is long enough to repay a look at its bytes.
const WORTH_TUNING: usize = 50 << 10;

#[derive(Clone, Debug, Default)]
pub struct Rules {
    /// Judged on the whole log.
    pub absent: Vec<Unwanted>,
    /// Like `absent`, but the project's: it does not make an empty log a failure.
    pub forbidden: Vec<Unwanted>,
    /// The rest see only the lines that match one of these, if there are any.
    pub grep: Vec<Pattern>,
    pub contains: Vec<String>,
    pub matches: Vec<Pattern>,
    pub ordered: Vec<String>,
    /// How many lines have each text.
    pub count: Vec<(String, u64)>,
}

fingerprint_fields!(Rules { absent, forbidden, grep, contains, matches, ordered, count });

/// An item of `absent` or of `absent_matches`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Unwanted {
    Text(String),
    Match(Pattern),
}

impl Fingerprint for Unwanted {
    fn add_to(&self, key: &mut Key) {
        match self {
            Unwanted::Text(text) => key.add(&[&"text", text]),
            Unwanted::Match(pattern) => key.add(&[&"match", pattern]),
        }
    }
}

/// Refuses text that every line, or no line, would contain.
pub fn validate_needle(text: &str) -> Result<()> {
    if text.is_empty() {
        Err(Error::usage("the text to look for is empty, so it proves nothing"))
    } else if text.contains(['\n', '\r']) {
        Err(Error::usage("the text to look for has a line break, but matching is per line")
            .help("use `ordered` for several lines"))
    } else if text.contains('\x1b') {
        Err(Error::usage("the text to look for has a colour code, but those are ignored in logs").help("leave it out"))
    } else {
        Ok(())
    }
}

/// The first line of a log that one of `patterns` matches.
pub fn search(patterns: &[Pattern], log: &Path) -> Result<Option<String>> {
    if patterns.is_empty() {
        return Ok(None);
    }
    let mut found = None;
    let scanned = Log::open(log)?.scan(&mut |block| {
        if found.is_none() {
            let hit = patterns.iter().filter_map(|pattern| pattern.find_line(block.text, 0)).min();
            found = hit.map(|hit| Excerpt::new("", 0, &block.text[line_around(block.text, hit)], None).text);
        }
    });
    match scanned {
        Err(error) if error.exit != Exit::Failed => Err(error),
        _ => Ok(found),
    }
}

impl Rules {
    pub fn is_empty(&self) -> bool {
        self.absent.is_empty() && self.forbidden.is_empty() && self.grep.is_empty() && !self.judges_kept_lines()
    }

    fn judges_kept_lines(&self) -> bool {
        !(self.contains.is_empty() && self.matches.is_empty() && self.ordered.is_empty() && self.count.is_empty())
    }

    /// Every assertion that the log fails.
    pub fn judge(&self, log: &mut Log) -> Result<Vec<Finding>> {
        let mut scan = Scan::new(self);
        match log.scan(&mut |block| scan.block(&block)) {
            Err(error) if error.exit == Exit::Failed => return Ok(vec![Finding::new(error.message)]),
            scanned => scanned?,
        }
        scan.findings(log)
    }

    /// Appends the lines of `text` that `grep` keeps.
    pub fn keep_lines(&self, text: &[u8], kept: &mut Vec<u8>) {
        let mut next: Vec<Option<usize>> = self.grep.iter().map(|pattern| pattern.find_line(text, 0)).collect();
        while let Some(hit) = next.iter().flatten().min() {
            let line = line_around(text, *hit);
            kept.extend_from_slice(&text[line.start..=line.end]);
            for (hit, pattern) in
                next.iter_mut().zip(&self.grep).filter(|(hit, _)| hit.is_some_and(|hit| hit <= line.end))
            {
                *hit = pattern.find_line(text, line.end + 1);
            }
        }
    }
}

struct Scan<'r> {
    rules: &'r Rules,
    is_blank: bool,
    is_tuned: bool,
    kept: Vec<u8>,
    kept_any: bool,
    absent: Vec<(Search<'r>, Option<Excerpt>)>,
    absent_matches: Vec<(&'r Pattern, Option<Excerpt>)>,
    not_yet_contained: Vec<Search<'r>>,
    /// Each with its required text, for which the search can be tuned.
    not_yet_matched: Vec<(Search<'r>, &'r Pattern)>,
    ordered: Vec<Search<'r>>,
    in_order: usize,
    counts: Vec<(Search<'r>, u64)>,
}

impl<'r> Scan<'r> {
    fn new(rules: &'r Rules) -> Self {
        let (mut absent, mut absent_matches) = (Vec::new(), Vec::new());
        for unwanted in rules.absent.iter().chain(&rules.forbidden) {
            match unwanted {
                Unwanted::Text(text) => absent.push((Search::new(text), None)),
                Unwanted::Match(pattern) => absent_matches.push((pattern, None)),
            }
        }
        Scan {
            rules,
            is_blank: true,
            is_tuned: false,
            kept: Vec::new(),
            kept_any: false,
            absent,
            absent_matches,
            not_yet_contained: rules.contains.iter().map(Search::new).collect(),
            not_yet_matched: rules.matches.iter().map(|pattern| (Search::new(pattern.required()), pattern)).collect(),
            ordered: rules.ordered.iter().map(Search::new).collect(),
            in_order: 0,
            counts: rules.count.iter().map(|(text, _)| (Search::new(text), 0)).collect(),
        }
    }

    fn tune(&mut self, sample: &[u8]) {
        let rarity = Rarity::of(sample);
        let absent = self.absent.iter_mut().map(|(search, _)| search);
        let counted = self.counts.iter_mut().map(|(search, _)| search);
        let required = self.not_yet_matched.iter_mut().map(|(search, _)| search);
        for it in absent.chain(counted).chain(required).chain(&mut self.not_yet_contained).chain(&mut self.ordered) {
            it.tune(&rarity);
        }
        self.is_tuned = true;
    }

    fn block(&mut self, block: &Block<'_>) {
        if let Some(sample) = block.text.get(..WORTH_TUNING).filter(|_| !self.is_tuned) {
            self.tune(sample);
        }
        self.is_blank = self.is_blank && block.text.trim_ascii_start().is_empty();
        for (search, first) in self.absent.iter_mut().filter(|(_, first)| first.is_none()) {
            *first = search.find(block.text).map(|hit| {
                let (number, line) = block.line_at(hit);
                let column = hit - line.start;
                Excerpt::new("first seen", number, &block.text[line], Some(column..column + search.text().len()))
            });
        }
        for (pattern, first) in self.absent_matches.iter_mut().filter(|(_, first)| first.is_none()) {
            *first = pattern.find_line(block.text, 0).map(|hit| {
                let (number, line) = block.line_at(hit);
                Excerpt::new("first seen", number, &block.text[line], None)
            });
        }
        let is_settled =
            self.not_yet_contained.is_empty() && self.not_yet_matched.is_empty() && self.in_order == self.ordered.len();
        if is_settled && self.counts.is_empty() && self.kept_any {
            return;
        }
        self.kept.clear();
        self.rules.keep_lines(block.text, &mut self.kept);
        let text = if self.rules.grep.is_empty() { block.text } else { &self.kept };
        self.kept_any |= !text.is_empty();

        self.not_yet_contained.retain(|search| search.find(text).is_none());
        self.not_yet_matched
            .retain(|(required, pattern)| required.find(text).is_none() || pattern.find_line(text, 0).is_none());
        let mut from = 0;
        while let Some((search, hit)) =
            self.ordered.get(self.in_order).and_then(|search| Some((search, search.find(&text[from..])?)))
        {
            from += hit + search.text().len();
            self.in_order += 1;
        }
        for (search, lines) in &mut self.counts {
            let mut from = 0;
            while let Some(hit) = search.find(&text[from..]) {
                *lines += 1;
                from +=
                    hit + memchr::memchr(b'\n', &text[from + hit..]).map_or(search.text().len(), |newline| newline + 1);
            }
        }
    }

    fn findings(self, log: &mut Log) -> Result<Vec<Finding>> {
        let rules = self.rules;
        let quoted = |search: &Search<'_>| format!("`{}`", printable(search.text()));
        let mut findings: Vec<Finding> = (self.absent.iter().filter(|(_, first)| first.is_some()))
            .map(|(search, first)| {
                Finding::new(format!("{} must be absent, but the log has it", quoted(search))).with(first.clone())
            })
            .collect();
        for (pattern, first) in self.absent_matches.into_iter().filter(|(_, first)| first.is_some()) {
            findings.push(Finding::new(format!("no line may match `{pattern}`, but one does")).with(first));
        }

        let mut misses: Vec<(String, &[u8])> = Vec::new();
        misses.extend(
            self.not_yet_contained.iter().map(|search| (format!("no line contains {}", quoted(search)), search.text())),
        );
        misses.extend(
            self.not_yet_matched
                .iter()
                .map(|(_, pattern)| (format!("no line matches `{pattern}`"), pattern.literals())),
        );
        if let Some(search) = self.ordered.get(self.in_order) {
            let after = self
                .in_order
                .checked_sub(1)
                .map_or(String::new(), |previous| format!(" after {}", quoted(&self.ordered[previous])));
            misses.push((format!("`ordered` found no {}{after}", quoted(search)), search.text()));
        }
        for ((search, seen), (_, wanted)) in
            self.counts.iter().zip(&rules.count).filter(|((_, seen), (_, wanted))| seen != wanted)
        {
            misses.push((format!("{} is on {seen} line(s), expected {wanted}", quoted(search)), search.text()));
        }
        if !rules.judges_kept_lines() && !self.kept_any {
            misses.extend(
                rules
                    .grep
                    .iter()
                    .map(|pattern| (format!("`grep` kept no line: none matches `{pattern}`"), pattern.literals())),
            );
        }

        let only_denies = !rules.absent.is_empty() || !rules.count.is_empty();
        if self.is_blank && only_denies && misses.is_empty() && rules.matches.is_empty() {
            findings.push(Finding::new("the log is empty, so the absence of some text in it proves nothing"));
        }
        if !misses.is_empty() {
            findings.extend(explain(misses, rules, self.is_blank, log)?);
        }
        Ok(findings)
    }
}

/// Adds the closest line to each miss. Only a failure pays for this second pass.
fn explain(misses: Vec<(String, &[u8])>, rules: &Rules, is_blank: bool, log: &mut Log) -> Result<Vec<Finding>> {
    const MOST_EXPLAINED: usize = 10;
    let mut searches: Vec<Closest> =
        misses.iter().take(MOST_EXPLAINED).map(|(_, wanted)| Closest::to(wanted)).collect();
    log.scan(&mut |block| {
        for search in &mut searches {
            search.consider(block.text, block.first_line);
        }
    })?;
    let explained = misses.into_iter().enumerate().map(|(index, (summary, _))| {
        let search = searches.get(index);
        let is_dropped =
            |line: &[u8]| !rules.grep.is_empty() && !rules.grep.iter().any(|pattern| pattern.matches_line(line));
        let label = if search.and_then(Closest::line).is_some_and(is_dropped) {
            "closest, but dropped by `grep`"
        } else {
            "closest"
        };
        let finding = Finding::new(summary).with(search.and_then(|search| search.excerpt(label)));
        if is_blank { finding.note("the log is empty") } else { finding }
    });
    Ok(explained.collect())
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    fn judge(rules: &Rules, log: &str) -> Vec<Finding> {
        let mut file = tempfile::NamedTempFile::new().unwrap();
        file.write_all(log.as_bytes()).unwrap();
        rules.judge(&mut Log::open(file.path()).unwrap()).unwrap()
    }

    fn unwanted(items: &[&str]) -> Vec<Unwanted> {
        texts(items).into_iter().map(Unwanted::Text).collect()
    }

    fn texts(texts: &[&str]) -> Vec<String> {
        texts.iter().map(|text| text.to_string()).collect()
    }

    #[test]
    fn every_failed_assertion_is_reported() {
        let rules = Rules {
            absent: unwanted(&["falling back"]),
            grep: vec![Pattern::new("graph").unwrap()],
            contains: texts(&["build graph", "loaded plugin"]),
            matches: vec![Pattern::new(r"took \d+ ms").unwrap()],
            ordered: texts(&["run graph", "build graph"]),
            count: vec![("graph".to_owned(), 3)],
            ..Rules::default()
        };
        let findings = judge(&rules, "loaded plugin\nbuild graph graph\nfalling back\nrun graph took ? ms\n");
        let seen: Vec<_> =
            findings.iter().map(|finding| (finding.summary.as_str(), finding.excerpts[0].line)).collect();
        assert_eq!(
            seen,
            [
                ("`falling back` must be absent, but the log has it", 3),
                ("no line contains `loaded plugin`", 1),
                ("no line matches `took \\d+ ms`", 4),
                ("`ordered` found no `build graph` after `run graph`", 2),
                ("`graph` is on 2 line(s), expected 3", 2),
            ]
        );
        assert_eq!(findings[1].excerpts[0].label, "closest, but dropped by `grep`");
    }

    #[test]
    fn absence_from_an_empty_log_proves_nothing() {
        assert_eq!(judge(&Rules { absent: unwanted(&["x"]), ..Rules::default() }, " \n").len(), 1);
        assert_eq!(judge(&Rules { forbidden: unwanted(&["x"]), ..Rules::default() }, ""), []);
    }

    #[test]
    fn a_text_is_found_though_the_start_of_a_long_log_lacks_its_bytes() {
        let log = "step done\n".repeat(WORTH_TUNING) + "FAT\n" + &"step done\n".repeat(WORTH_TUNING) + "so FATAL\n";
        let rules = Rules { absent: unwanted(&["so FATAL", "FATE"]), contains: texts(&["AT"]), ..Rules::default() };
        let lines: Vec<_> = judge(&rules, &log).iter().map(|finding| finding.excerpts[0].line).collect();
        assert_eq!(lines, [2 * WORTH_TUNING as u64 + 2]);
    }

    #[test]
    fn looking_for_a_patterns_required_text_first_changes_no_verdict() {
        let pieces = ["a", "bc", "ab?", "c*", "(ab|c)", "(ca)", "(bb)?", "a{0}", "|", "[ab]", "(?i)A", "^", "$", "c+"];
        let mut random = fastrand::Rng::with_seed(5);
        let mut matched = 0;
        for _ in 0..300 {
            let written: String = (0..random.usize(1..5)).map(|_| pieces[random.usize(..pieces.len())]).collect();
            let pattern = Pattern::new(&written).unwrap();
            let line: String = (0..8).map(|_| random.char('a'..='c')).collect();
            let is_match = pattern.matches_line(line.as_bytes());
            let rules = Rules { matches: vec![pattern], ..Rules::default() };
            assert_eq!(judge(&rules, &line).is_empty(), is_match, "{written} in {line}");
            matched += usize::from(is_match);
        }
        assert!((50..250).contains(&matched), "{matched}");
    }

    #[test]
    fn verdicts_agree_with_a_line_by_line_reading() {
        let mut random = fastrand::Rng::with_seed(4);
        for round in 0..100 {
            let mut word = |length| (0..length).map(|_| random.char('a'..='d')).collect::<String>();
            let length = if round % 10 == 0 { WORTH_TUNING / 2 } else { 2000 };
            let lines: Vec<String> = (0..length).map(|_| word(8)).collect();
            let (filters, needle) = ([word(3), word(3)], word(5));
            let kept = lines.iter().filter(|line| filters.iter().any(|filter| line.contains(filter)));
            let expected = kept.filter(|line| line.contains(&needle)).count() as u64;
            let grep = filters.iter().map(|filter| Pattern::new(filter).unwrap()).collect();
            let rules =
                Rules { grep, contains: vec![needle.clone()], count: vec![(needle, expected)], ..Rules::default() };
            assert_eq!(judge(&rules, &lines.join("\r\n")).len(), usize::from(expected == 0));
        }
    }
}
