//! `bisect` on generated histories, with merges, commits that cannot be tested, and a case that flakes either way.
//!
//! `XTASK_TEST_SEEDS` is a number of seeds, or a range such as `100..200`.

use std::collections::BTreeSet;

use crate::bisect::shell;
use crate::sandbox::Sandbox;
use crate::tools;

const DEFAULT_SEEDS: &str = "2..5";
/// The other histories have no build, which would take most of the time.
const SEEDS_PER_BUILD: u64 = 5;

/// The nth run takes the nth letter of `luck`: `f` flips its result, and `o` makes it fail in another way.
const SUITE: &str = r#"
[[test]]
name = "op"
script = '''
read run < "$XTASK_DATASETS/run"
read luck < "$XTASK_DATASETS/luck"
echo $((run + 1)) > "$XTASK_DATASETS/run"
read is_wrong is_broken < ../state
if [ "${luck:run:1}" = o ] || [ $is_broken = true ]; then echo "error: no device"; exit 1; fi
if [ "${luck:run:1}" = f ]; then [ $is_wrong = true ] && is_wrong=false || is_wrong=true; fi
if [ $is_wrong = true ]; then echo "error: wrong sum"; exit 1; fi
'''
"#;
const CMAKE: &str = "cmake_minimum_required(VERSION 3.20)
project(p NONE)
add_custom_command(OUTPUT built DEPENDS state COMMAND grep -v true$ ${CMAKE_SOURCE_DIR}/state > built VERBATIM)
add_custom_target(op ALL DEPENDS built)
";

/// Commits are numbered from GOOD to BAD.
#[derive(Debug)]
struct History {
    parents: Vec<Vec<usize>>,
    culprit: usize,
    broken: BTreeSet<usize>,
}

impl History {
    fn draw(random: &mut fastrand::Rng) -> History {
        let (mut parents, mut tips) = (vec![Vec::new()], vec![0]);
        let (length, branching) = (random.usize(2..40), [0.0, 0.15, 0.3][random.usize(..3)]);
        while parents.len() < length || tips.len() > 1 {
            let chance = random.f64();
            let mut take_tip = |tips: &mut Vec<usize>| tips.swap_remove(random.usize(..tips.len()));
            let own = if tips.len() > 1 && (parents.len() >= length || chance > 0.8) {
                vec![take_tip(&mut tips), take_tip(&mut tips)]
            } else if chance < branching {
                vec![random.usize(..parents.len())]
            } else {
                vec![take_tip(&mut tips)]
            };
            tips.push(parents.len());
            parents.push(own);
        }
        let share = [0.0, 0.1, 0.3][random.usize(..3)];
        let broken = (1..parents.len() - 1).filter(|_| random.f64() < share).collect();
        History { culprit: random.usize(1..parents.len()), parents, broken }
    }

    /// The input of `git fast-import`.
    fn stream(&self) -> String {
        let (mut stream, mut wrong) = (String::new(), BTreeSet::from([self.culprit]));
        let data = |text: &str| format!("data {}\n{text}\n", text.len());
        for (number, parents) in self.parents.iter().enumerate() {
            if parents.iter().any(|parent| wrong.contains(parent)) {
                wrong.insert(number);
            }
            stream +=
                &format!("commit refs/heads/c{number}\ncommitter a <a@example.invalid> {} +0000\n", 1000 + number);
            stream += &data(&number.to_string());
            for (word, parent) in ["from", "merge"].iter().zip(parents) {
                stream += &format!("{word} refs/heads/c{parent}\n");
            }
            let state = format!("{} {}\n", wrong.contains(&number), self.broken.contains(&number));
            stream += &format!("M 644 inline state\n{}M 644 inline CMakeLists.txt\n{}", data(&state), data(CMAKE));
        }
        stream
    }
}

/// Returns whether it named one commit.
fn try_seed(seed: u64) -> bool {
    let mut random = fastrand::Rng::with_seed(seed);
    let history = History::draw(&mut random);
    let sandbox = if seed % SEEDS_PER_BUILD == 1 {
        Sandbox::project("[backend.a]\nsource = '.'", &format!("{SUITE}uses = 'a'"))
    } else {
        Sandbox::project("", SUITE)
    };
    let flakes = ["f", "f", "fo"][random.usize(..3)];
    let mut letter = || if random.f64() < 0.1 { char::from(random.choice(flakes.bytes()).unwrap()) } else { '.' };
    let luck: String = (0..5000).map(|_| letter()).collect();
    sandbox.write(".datasets/luck", luck + "\n").write(".datasets/run", "0\n").write("stream", history.stream());
    let last = history.parents.len() - 1;
    let names = Vec::from_iter((0..=last).map(|number| format!("c{number}"))).join(" ");
    let hashes = shell(&sandbox, &format!("git init -q; git fast-import --quiet < stream; git rev-parse {names}"));
    let number_of = |hash: &serde_json::Value| hashes.lines().position(|line| hash == line).unwrap();

    let outcome = sandbox.run_with(&format!("bisect c0..c{last} --json"), &[("PATH", &tools::path_with_cmake())]);
    let context = format!("seed {seed}: {history:?}\n{}", outcome.stderr);
    assert!(outcome.code < 2, "{context}");
    let document = outcome.json();
    let candidates = Vec::from_iter(document["candidates"].as_array().unwrap().iter().map(number_of));
    assert!(candidates.contains(&history.culprit), "{context}");
    let is_named = !document["first_bad"].is_null();
    assert!(!is_named || number_of(&document["first_bad"]) == history.culprit, "{context}");
    // Naming every commit would be of no use: all but the newest must be ones that cannot be tested.
    assert!(candidates[1..].iter().all(|commit| history.broken.contains(commit)), "{context}");
    assert_eq!((is_named, outcome.code == 0), (candidates.len() == 1, candidates.len() == 1), "{context}");
    is_named
}

#[test]
fn the_first_bad_commit_is_never_innocent_and_the_candidates_hold_the_culprit() {
    let text = std::env::var("XTASK_TEST_SEEDS").unwrap_or_else(|_| DEFAULT_SEEDS.to_owned());
    let (first, end) = text.split_once("..").unwrap_or(("0", &text));
    let seeds = first.parse::<u64>().unwrap()..end.parse().unwrap();
    let named = seeds.clone().filter(|seed| try_seed(*seed)).count();
    println!("{named} of {} histories gave one commit", seeds.count());
}
