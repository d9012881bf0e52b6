#[path = "../copied/mod.rs"]
mod copied;

fn main() {
    copied::copy_library(|name, text| match name {
        "compiler/cache.rs" => {
            text.replace("    fn checksum", "    pub fn checksum").replace("    key: String", "    pub key: String")
        }
        "compiler/includes.rs" => text.replace("    path: OsString", "    pub path: OsString"),
        "compiler/mod.rs" => text
            .replace("    outcome: Outcome", "    pub outcome: Outcome")
            .replace("    dependencies: Option", "    pub dependencies: Option"),
        // The greeting comes from the target, and so there is no process to start or to reap.
        "executor/worker.rs" => [
            (r#"let mut starter = process::start(surroundings, "worker", theirs.0, theirs.1)?;"#, "drop(theirs);"),
            ("process::reap(&mut starter);", ""),
            ("process::kill_and_reap(&mut starter)", "None::<std::process::ExitStatus>"),
        ]
        .iter()
        .fold(text, |text, (from, to)| {
            assert!(text.contains(from), "{name} no longer has `{from}`");
            text.replace(from, to)
        }),
        _ => text,
    });
}
