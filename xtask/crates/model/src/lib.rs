//! What the stages hand to each other: manifests, suites, cases, jobs, events and results, and the traits between them.

mod artifact;
mod builder;
mod case;
mod collate;
mod device;
mod driver;
mod executor;
mod facts;
mod job;
mod known;
mod launcher;
mod ledger;
mod manifest;
mod package;
mod process;
mod project;
mod reader;
mod results;
mod row;
mod shared_builds;
mod suite;
mod syntax;

pub use self::artifact::{Artifact, ArtifactKind};
pub use self::builder::{BuildJob, BuildOutcome, BuildStatus, Builder, Variant, tree_in};
pub use self::case::{Case, CaseId, Group, Origin, Skip, Tier, sort_by_tier};
pub use self::collate::{BASE_VARIABLE, TestName};
pub use self::device::{ConsolePlan, DevicePlan, PortPlan, Remote, SetAside};
pub use self::driver::{
    Batch, BatchEnd, BatchReader, BatchTest, Batcher, Breakage, Discoveries, Discovery, Driver, DriverEntry, Drivers,
    Fate, Isolation, Listing, NativeTest, ResourceNeed, Schedule, Seat, Server, Setup, Spread, Traces,
};
pub use self::executor::{Event, Executor, Finished, FoundResult, Recovery};
pub use self::facts::{BackendScope, Facts, facts_for};
pub use self::job::{
    FixtureJob, FoundJob, Job, ListingJob, ListingServer, NativeJob, Piece, RowsJob, RowsSource, SessionJob, Task,
    report_path,
};
pub use self::known::{Known, KnownEntry, KnownFile, is_id_below, key_for_id};
pub use self::launcher::{InLauncher, LauncherLine};
pub use self::ledger::{
    Ancestry, CaseTrend, Collector, Ledger, Mark, MetricTrend, MetricValue, Point, RunEntry, Series, Standing, Trends,
};
pub use self::manifest::{
    Backend, CollateProfiles, Console, EXTENDED, FULL_ONLY, HARDWARE, Library, Manifest, OptionType, OptionValue,
    Platform, Pool, PortKeys, ProjectOption, Sdk, Slots, Target,
};
pub use self::package::Package;
pub use self::process::{Process, REDUCED_VARIABLE, Stage, case_launcher, is_case_variable, scaled_timeout};
pub use self::project::{MANIFEST_NAME, Project, Suites};
pub use self::reader::{Account, Format, Found, Heard, LinePatterns, Reader};
pub use self::results::{
    DONE_NAME, Difference, Document, GoneEntry, History, INCOMPLETE, NOT_ONE_BUILD, NOTHING_RAN, Outage, Pass,
    Placement, RESULTS_FORMAT, RESULTS_NAME, Record, Repeat, Results, RunInfo, RunStore, Setting, Shard, Share,
    Smallest, Summary, Versioned, says_nothing_ran, sort_as_planned, untested_bundle,
};
pub use self::shared_builds::SharedBuilds;
pub use self::suite::{
    AbnormalEnd, Action, CasesFrom, CheckFileKeys, Compare, Cosine, Fixture, Fraction, Margin, Native, Number, Overlay,
    Recipe, Row, Suite, Test, TextRules,
};
pub use self::suite::{Axis, Draw, DrawnPoint, MetricKeys, MetricPlace, RowsFrom, rows_of_output, rows_of_paths};
pub use self::syntax::{
    Atom, Condition, Entry, Fields, Holds, Kind, List, Map, Mention, NameSet, Names, Needle, Node, Part,
    PatternTemplate, Placeholder, Predicate, Template, Truth, Values, When, Words, mentioned_variables,
};
