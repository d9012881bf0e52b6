//! Runs the library's own code under loom: see `std/` and `stand_ins` for what is not real.
//!
//! `models --list` names the models. `models NAME [long]` runs one, and `models --weakened` checks that each
//! weakening makes its model fail.

include!(concat!(env!("OUT_DIR"), "/library.rs"));

mod models;
mod stand_ins;
mod weakenings;

use std::process::{Command, exit};
use std::real::sync::OnceLock;
use std::time::{Duration, Instant};
use std::{env, panic};

/// The exit code of a model that fails.
const FAILED: i32 = 3;
/// For one model in the long form, unless LOOM_MAX_DURATION gives other seconds.
const LONGEST: Duration = Duration::from_secs(600);

static WEAKENING: OnceLock<usize> = OnceLock::new();

fn is_weakened(index: usize) -> bool {
    WEAKENING.get() == Some(&index)
}

fn main() {
    let arguments: Vec<String> = env::args().skip(1).collect();
    match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["--list"] => models::ALL.iter().for_each(|model| println!("{}", model.name)),
        ["--weakened"] => try_weakenings(),
        [name] => run(name, false),
        [name, "long"] => run(name, true),
        [name, "weakened", index] => {
            WEAKENING.set(index.parse().unwrap()).unwrap();
            run(name, true);
        }
        _ => panic!("usage: models --list | --weakened | NAME [long]"),
    }
}

fn run(name: &str, is_long: bool) {
    let model = models::ALL.iter().find(|model| model.name == name).expect("there is no such model");
    // Unwinding would run the library's destructors, which call loom again, and the library catches panics.
    let report = panic::take_hook();
    panic::set_hook(Box::new(move |failure| {
        report(failure);
        eprintln!("in execution {}", std::executions());
        exit(FAILED)
    }));
    let mut builder = loom::model::Builder::new();
    let preemptions = *builder.preemption_bound.get_or_insert(model.preemptions[usize::from(is_long)]);
    (builder.max_branches, builder.checkpoint_interval) = (5000, 100);
    // The quick form has no limit, so that it is the same on any machine.
    builder.max_duration = builder.max_duration.or(is_long.then_some(LONGEST));
    let start = Instant::now();
    builder.check(|| {
        stand_ins::reset();
        (model.run)();
    });
    let extent = if builder.max_duration.is_some_and(|limit| start.elapsed() >= limit) { "some" } else { "all" };
    println!("{name}: {} executions, {extent} of those with up to {preemptions} preemptions", std::executions());
}

fn try_weakenings() {
    let mut unnoticed = 0;
    for (index, (model, function, strong, weak)) in weakenings::ALL.iter().enumerate() {
        let name = models::ALL.iter().find(|known| known.name.starts_with(model)).unwrap().name;
        let mut command = Command::new(env::current_exe().unwrap());
        let output = command.args([name, "weakened", &index.to_string()]).env("RUST_BACKTRACE", "0").output().unwrap();
        let text = String::from_utf8_lossy(&output.stderr);
        let cause =
            text.trim().lines().skip(1).find(|line| !line.is_empty()).filter(|_| output.status.code() == Some(FAILED));
        unnoticed += usize::from(cause.is_none());
        println!("{function}: `{strong}` as `{weak}`\n    {:.60}", cause.unwrap_or("WAS NOT NOTICED"));
    }
    println!("{} of {} weakenings made their model fail", weakenings::ALL.len() - unnoticed, weakenings::ALL.len());
    exit((unnoticed > 0).into())
}
