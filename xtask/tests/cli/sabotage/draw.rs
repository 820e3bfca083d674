//! The axes, and how often each value is drawn. Whatever starts Python or CMake is costly, and so is drawn less.

use fastrand::Rng;

use super::faults::{self, Fault};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Run,
    Script,
    /// `run` of a program that CMake builds.
    Program,
    Pytest,
    Gtest,
    Ctest,
    Lit,
    /// One script runs all the tests, and `cases_from` finds them in its output.
    Found,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Site {
    Host,
    /// A board with this machine's programs, bash among them.
    BashBoard,
    /// Its only shell has no `pipefail`.
    DashBoard,
    BusyboxBoard,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Gate {
    ExitCode,
    Log,
    Golden,
    /// Tensors, against another target's.
    Tensors,
    Budget,
    /// A metric, against another target's.
    Ratio,
}

/// What `report --update-known` has recorded.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Known {
    Nothing,
    NeighbourFails,
    NeighbourCrashes,
    VictimFails,
    VictimCrashes,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mode {
    Plain,
    Changed,
    Coverage,
    /// With the map of the green project.
    Affected,
    Retries,
    Shards,
    Bundle,
    Watch,
    /// The fault is saved during a run which itself follows a save during a run.
    BusyWatch,
}

#[derive(Clone, Copy, Debug)]
pub struct Draw {
    pub kind: Kind,
    /// Keys of the test that say which tests share a process, or how they are found in its output.
    pub isolation: &'static str,
    pub site: Site,
    pub gate: Gate,
    pub known: Known,
    pub mode: Mode,
    pub jobs: u32,
    /// Whether the tests load a library, which is a backend's build or a bundle.
    pub has_kernel: bool,
    pub declares_inputs: bool,
    pub fault: &'static Fault,
}

const KINDS: &[(u32, Kind)] = &[
    (22, Kind::Run),
    (22, Kind::Script),
    (6, Kind::Program),
    (11, Kind::Pytest),
    (29, Kind::Gtest),
    (6, Kind::Ctest),
    (4, Kind::Lit),
    (25, Kind::Found),
];
const PYTEST_ISOLATIONS: &[(u32, &str)] = &[
    (4, "isolation = 'session'"),
    (4, "isolation = 'fork'"),
    (1, "isolation = 'process'"),
    (3, "spread = 'test'"),
    (3, "preload = ['subject']"),
    (2, "preload = ['subject']\nisolation = 'fork'"),
    (2, "preload = ['subject']\nspread = 'test'"),
];
const GTEST_ISOLATIONS: &[(u32, &str)] = &[(1, "isolation = 'process'"), (2, "isolation = 'session'")];
const FORMATS: &[(u32, &str)] = &[
    (1, "cases_from = 'tap'"),
    (1, "cases_from = 'unity'"),
    (
        1,
        r"cases_from = { began = '^run (?<id>\w+)', passed = '^ok', failed = '^bad', skipped = '^off', done = '^end' }",
    ),
];
const SITES: &[(u32, Site)] = &[(7, Site::Host), (1, Site::BashBoard), (2, Site::DashBoard), (1, Site::BusyboxBoard)];
const GATES: &[(u32, Gate)] =
    &[(4, Gate::ExitCode), (4, Gate::Log), (2, Gate::Golden), (1, Gate::Tensors), (2, Gate::Budget), (1, Gate::Ratio)];
const KNOWN: &[(u32, Known)] = &[
    (6, Known::Nothing),
    (1, Known::NeighbourFails),
    (3, Known::NeighbourCrashes),
    (2, Known::VictimFails),
    (1, Known::VictimCrashes),
];
const MODES: &[(u32, Mode)] = &[
    (5, Mode::Plain),
    (6, Mode::Changed),
    (1, Mode::Coverage),
    (3, Mode::Affected),
    (2, Mode::Retries),
    (2, Mode::Shards),
    (2, Mode::Bundle),
    (2, Mode::Watch),
    (1, Mode::BusyWatch),
];

fn pick<T: Copy>(random: &mut Rng, choices: &[(u32, T)]) -> T {
    let mut tickets = Vec::new();
    for &(weight, value) in choices {
        tickets.extend((0..weight).map(|_| value));
    }
    tickets[random.usize(..tickets.len())]
}

impl Draw {
    pub fn from_seed(seed: u64) -> Draw {
        let random = &mut Rng::with_seed(seed);
        let kind = pick(random, KINDS);
        let isolation = match kind {
            Kind::Pytest => pick(random, PYTEST_ISOLATIONS),
            Kind::Gtest => pick(random, GTEST_ISOLATIONS),
            Kind::Found => pick(random, FORMATS),
            _ => "",
        };
        let faults = Vec::from_iter(faults::ALL.iter().map(|fault| (fault.weight, fault)));
        loop {
            let mode = pick(random, MODES);
            let draw = Draw {
                kind,
                isolation,
                site: pick(random, SITES),
                gate: pick(random, GATES),
                known: pick(random, KNOWN),
                mode,
                jobs: random.u32(1..=2),
                has_kernel: matches!(mode, Mode::Bundle | Mode::Coverage | Mode::Affected) || random.u32(..12) == 0,
                declares_inputs: random.bool(),
                fault: pick(random, &faults),
            };
            if (draw.fault.fits)(&draw) && !draw.is_refused() {
                return draw;
            }
        }
    }

    /// Only for what the manual refuses, and never because the tool gets it wrong.
    fn is_refused(&self) -> bool {
        // A case on a device does not count as a test of a bundle.
        self.mode == Mode::Bundle && self.site != Site::Host
            // A found case has no files of its own.
            || self.kind == Kind::Found && self.compares_tensors()
    }

    pub fn builds_program(&self) -> bool {
        matches!(self.kind, Kind::Program | Kind::Ctest)
    }

    pub fn builds_kernel(&self) -> bool {
        self.has_kernel && self.mode != Mode::Bundle
    }

    pub fn compares_tensors(&self) -> bool {
        matches!(self.gate, Gate::Golden | Gate::Tensors)
    }

    pub fn has_metric(&self) -> bool {
        matches!(self.gate, Gate::Budget | Gate::Ratio)
    }
}
