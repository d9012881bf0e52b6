//! `cuhold doctor`. Each check runs in a process of its own, so that a stuck driver or a crash is only a finding.

mod checks;
mod cures;

use std::ffi::OsString;
use std::io::{self, Read, Write};
use std::process::{Command, ExitCode, Stdio};
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use lexopt::prelude::*;
use serde::{Deserialize, Serialize};

use super::compile::milliseconds;
use super::complain;

const USAGE: &str = "\
Usage: cuhold doctor [--json] [--timeout SECONDS]

Checks the settings, the driver, the GPUs, a kernel on each GPU, a worker process and NVRTC. For each failure it gives
the cause and the cure. Run it as the user, and with the variables, of the program that fails.

  --json              print {\"ok\", \"version\", \"checks\": [{\"name\", \"status\", \"detail\", \"cause\", \"cure\"}]}
  --timeout SECONDS   the limit for each check (default: 30)

The exit code is 0 if no check failed (a missing NVRTC is only a warning), 1 if one did and 2 for wrong usage.
";

/// The longest that a killed check is waited for. One that is stuck in the kernel may never end.
const DEATH_LIMIT: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Status {
    #[default]
    Ok,
    Warning,
    Failed,
    Skipped,
}

#[derive(Default, Serialize, Deserialize)]
struct Finding {
    name: String,
    status: Status,
    /// What was found, or the error in the library's words.
    detail: String,
    /// One of a fixed set of words, for programs.
    cause: Option<String>,
    cure: Option<String>,
    /// How many GPUs there are.
    #[serde(skip_serializing_if = "Option::is_none")]
    count: Option<u32>,
}

impl Finding {
    fn ok(detail: impl Into<String>) -> Self {
        Self { detail: detail.into(), ..Self::default() }
    }

    fn new(status: Status, detail: impl Into<String>, (cause, cure): cures::Cure) -> Self {
        Self { status, cause: Some(cause.into()), cure: Some(cure.into()), ..Self::ok(detail) }
    }

    fn failed(check: &str, error: String) -> Self {
        let cure = cures::find(check, &error, &cuhold::roles::Machine::inspect());
        Self::new(Status::Failed, error, cure)
    }

    fn works(&self) -> bool {
        matches!(self.status, Status::Ok | Status::Warning)
    }

    fn text(&self) -> String {
        let status = ["ok", "warning", "FAILED", "skipped"][self.status as usize];
        let cure = self.cure.iter().map(|cure| format!("\n-> {cure}")).collect::<String>();
        let body = format!("{}{cure}", self.detail).replace('\n', &format!("\n{:19}", ""));
        format!("{status:8} {:9} {body}\n", self.name)
    }
}

struct Doctor {
    is_json: bool,
    timeout_ms: u32,
    findings: Vec<Finding>,
}

pub fn main(arguments: impl Iterator<Item = OsString>) -> ExitCode {
    let mut doctor = match parse(lexopt::Parser::from_args(arguments)) {
        Ok(Some(doctor)) => doctor,
        Ok(None) => return (print(USAGE), ExitCode::SUCCESS).1,
        Err(why) => return complain(2, &format!("cuhold: {why}\n\n{USAGE}")),
    };
    let has_settings = doctor.check("settings", None, true).works();
    let has_driver = doctor.check("driver", None, true).works();
    let count = doctor.check("devices", None, has_driver).count.unwrap_or(0);
    let mut working = None;
    for ordinal in 0..count.max(1) {
        if doctor.check("kernel", Some(ordinal), has_settings && count > 0).works() {
            working.get_or_insert(ordinal);
        }
    }
    doctor.check("worker", working, working.is_some());
    doctor.check("nvrtc", working, has_settings);

    let is_ok = doctor.findings.iter().all(|finding| finding.status != Status::Failed);
    if doctor.is_json {
        let report =
            serde_json::json!({ "ok": is_ok, "version": env!("CARGO_PKG_VERSION"), "checks": doctor.findings });
        print(&format!("{report:#}\n"));
    }
    if is_ok { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

fn print(text: &str) {
    let _ = io::stdout().write_all(text.as_bytes());
}

/// `None` asks for help.
fn parse(mut parser: lexopt::Parser) -> Result<Option<Doctor>, lexopt::Error> {
    let mut doctor = Doctor { is_json: false, timeout_ms: 30_000, findings: Vec::new() };
    while let Some(argument) = parser.next()? {
        match argument {
            Long("json") => doctor.is_json = true,
            Long("timeout") => doctor.timeout_ms = parser.value()?.parse_with(milliseconds)?,
            Short('h') | Long("help") => return Ok(None),
            other => return Err(other.unexpected()),
        }
    }
    Ok(Some(doctor))
}

impl Doctor {
    fn check(&mut self, name: &str, ordinal: Option<u32>, is_possible: bool) -> &Finding {
        let mut finding = match is_possible {
            true => self.examine(name, ordinal).unwrap_or_else(|why| Finding::failed(name, why)),
            false => Finding { status: Status::Skipped, ..Finding::ok("needs a check above to pass") },
        };
        finding.name = name.to_owned();
        if let Some(ordinal) = ordinal.filter(|_| is_possible && name != "nvrtc") {
            finding.detail = format!("GPU {ordinal}: {}", finding.detail);
        }
        if !self.is_json {
            print(&finding.text());
        }
        self.findings.push(finding);
        &self.findings[self.findings.len() - 1]
    }

    fn examine(&self, name: &str, ordinal: Option<u32>) -> Result<Finding, String> {
        let start = || {
            let mut command = Command::new(std::env::current_exe()?);
            command.args(["examine", name, &ordinal.map_or("none".into(), |ordinal| ordinal.to_string())]);
            // A process that cannot be killed must not hold our caller's pipe open.
            let log = if std::env::var_os("CUHOLD_LOG").is_some() { Stdio::inherit() } else { Stdio::null() };
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(log).spawn()
        };
        let mut child = start().map_err(|why| format!("could not start the check's process: {why}"))?;
        let (sender, answer) = mpsc::channel();
        let output = child.stdout.take().map(io::BufReader::new);
        thread::spawn(move || {
            // The driver may print too, and not in UTF-8.
            let mut lines =
                output.into_iter().flat_map(|output| io::BufRead::split(output, b'\n')).map_while(Result::ok);
            sender.send(lines.find_map(|line| serde_json::from_slice::<Finding>(&line).ok()))
        });
        let answer = answer.recv_timeout(Duration::from_millis(self.timeout_ms.into()));
        if answer.is_err() {
            let _ = child.kill();
        }
        let since = Instant::now();
        while matches!(child.try_wait(), Ok(None)) && since.elapsed() < DEATH_LIMIT {
            thread::sleep(Duration::from_millis(1));
        }
        let _ = child.kill();
        let end = child.try_wait().ok().flatten().map(|status| format!(" ({status})")).unwrap_or_default();
        let answer = answer.map_err(|_| format!("did not answer within {} s", f64::from(self.timeout_ms) / 1000.0))?;
        answer.ok_or_else(|| format!("the check's process ended without an answer{end}"))
    }
}

/// The whole of `cuhold examine`: one check, which ends early if the doctor does.
pub fn serve(name: &str, ordinal: &str) -> Result<String, String> {
    thread::spawn(|| {
        let _ = io::stdin().read(&mut [0]);
        std::process::exit(1)
    });
    let finding = checks::run(name, ordinal.parse().ok()).unwrap_or_else(|why| Finding::failed(name, why));
    serde_json::to_string(&finding).map(|line| format!("\n{line}\n")).map_err(|why| why.to_string())
}
