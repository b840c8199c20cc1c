//! The author's commands.

use std::{
    env,
    io::{self, IsTerminal, Write},
    path::Path,
    process::ExitCode,
    slice,
    time::{Duration, Instant},
};

use clap::{CommandFactory, error::ErrorKind};
use cll_submit::{
    Anchor, Controls, Destination, Event, Gui, GuiOptions, Job, Outcome, Puzzle, Receipt,
};
use serde_json::json;

use crate::{
    Result,
    cli::{
        Cli,
        author::{self as flags, Inspect, Solve},
    },
    exit_code, note, print,
};

/// How often progress goes into a log, as opposed to a terminal.
pub(crate) const LOG_EVERY: Duration = Duration::from_secs(60);

pub(crate) fn solve(solve: Solve) -> Result {
    let puzzle = Puzzle::load(&solve.puzzle, solve.machine.trust.as_deref())?;
    let document = match (solve.documents.as_slice(), &solve.archive) {
        ([document], None) if !document.is_dir() => document.clone(),
        (sources, archive) => {
            let archive = cll_submit::pack(sources, archive.as_deref())?;
            note(format_args!("osrtlp: the files are packed into {}", archive.display()));
            archive
        }
    };
    let mut job = Job::new(&document, solve.author);
    job.duration = solve.duration.unwrap_or(job.duration);
    (job.restart, job.keep_awake) = (solve.restart, !solve.machine.allow_sleep);
    job.checkpoint_every = solve.checkpoint_every;

    let controls = Controls::new();
    let server = solve.submit.as_deref().or(puzzle.server()).filter(|_| !solve.no_submit);
    if server.is_none() && solve.token.is_some() {
        Cli::command()
            .error(ErrorKind::MissingRequiredArgument, "--token needs --submit URL")
            .exit();
    }
    if let Some(url) = server {
        let token = solve.token.or_else(|| env::var("OSRTLP_TOKEN").ok());
        controls.submit_to(Destination::new(url, token.as_deref())?);
    }
    let interrupted = controls.clone();
    ctrlc::set_handler(move || interrupted.stop())?;
    note(puzzle.describe());
    if solve.machine.trust.is_none() {
        note("osrtlp: the puzzle is intact; to check who issued it, give --trust");
    }

    note(server.map_or("Not uploading".to_owned(), |url| format!("Will upload to {url}")));

    let mut display = Display { json: solve.json, width: 0, logged: Instant::now() };
    let outcome = cll_submit::solve(&puzzle, &job, &controls, |event| display.show(event));
    display.redraw("");
    let outcome = outcome?;
    summarise(&outcome, solve.json)?;
    match outcome.verdict {
        Some(verdict) => Ok(exit_code(&[verdict])),
        None if server.is_some() => Err("not handed in; run the same command again".into()),
        None => Ok(ExitCode::SUCCESS),
    }
}

fn summarise(outcome: &Outcome, json: bool) -> Result {
    let [proof, frozen] = [&outcome.proof, &outcome.frozen].map(|path| path.to_string_lossy());
    let receipt = outcome.receipt.as_deref().map(Path::to_string_lossy);
    if json {
        let mut line = json!(outcome.progress);
        (line["proof"], line["frozen"]) = (json!(proof), json!(frozen));
        (line["receipt"], line["verdict"]) = (json!(receipt), json!(outcome.verdict));
        return print(line);
    }
    match (&outcome.verdict, receipt) {
        (Some(verdict), Some(receipt)) => print(format_args!("{verdict}\nKeep {receipt}.")),
        (Some(verdict), None) => print(verdict),
        (None, _) => print(format_args!(
            "Stopped with {:.1}s of credit. The proof is {proof}, for {frozen}.\n\
             The clock runs on, so hand both in now, or resume with the same command.",
            outcome.progress.credit_seconds
        )),
    }
}

struct Display {
    json: bool,
    /// The width of the line of progress on the terminal.
    width: usize,
    logged: Instant,
}

impl Display {
    fn show(&mut self, event: Event) {
        if let (true, Event::Started(progress) | Event::Progress(progress)) = (self.json, &event) {
            // Output that nobody reads is no reason to stop.
            let _ = print(json!(progress));
        }
        match event {
            Event::Started(progress) => note(progress.advice),
            Event::Progress(_) if self.json => {}
            Event::Progress(now) if io::stderr().is_terminal() => self.redraw(&now.to_string()),
            Event::Progress(progress) if self.logged.elapsed() >= LOG_EVERY => {
                self.logged = Instant::now();
                note(progress);
            }
            Event::Notice(text) => {
                self.redraw("");
                note(format_args!("osrtlp: {text}"));
            }
            _ => {}
        }
    }

    /// Overwrites the line with spaces, since not every console knows the code that clears a line.
    fn redraw(&mut self, line: &str) {
        if self.width + line.len() > 0 {
            let _ = write!(io::stderr(), "\r{:1$}\r{line}", "", self.width + "^C".len());
        }
        self.width = line.len();
    }
}

pub(crate) fn gui(flags::Gui { dir, port, open, machine }: flags::Gui) -> Result {
    let mut options = GuiOptions::new(&dir);
    (options.port, options.trust, options.keep_awake) = (port, machine.trust, !machine.allow_sleep);
    serve_wizard(options, open)
}

/// A file manager starts a program without arguments, and on a desktop.
pub(crate) fn was_double_clicked() -> bool {
    let is_set = |name| env::var_os(name).is_some_and(|value| !value.is_empty());
    let has_desktop =
        cfg!(any(windows, target_os = "macos")) || is_set("DISPLAY") || is_set("WAYLAND_DISPLAY");
    has_desktop && env::args_os().len() == 1
}

/// Keeps the work in the home folder, since the current folder of a double click is anyone's guess.
pub(crate) fn open_wizard() -> Result {
    note("Opening the wizard in your browser. `osrtlp --help` lists the commands.");
    let folder = env::home_dir().unwrap_or_default().join(flags::WORK_FOLDER);
    serve_wizard(GuiOptions::new(&folder), true).inspect_err(|error| {
        // Windows closes the window as soon as the program ends.
        if cfg!(windows) && io::stdin().is_terminal() {
            note(format_args!("osrtlp: {error}\nPress Enter to close this window."));
            let _ = io::stdin().read_line(&mut String::new());
        }
    })
}

fn serve_wizard(options: GuiOptions, opens_browser: bool) -> Result {
    let gui = Gui::bind(options)?;
    if opens_browser && let Err(error) = open::that_detached(gui.launcher()) {
        note(format_args!("osrtlp: cannot open a browser: {error}"));
    }
    if opens_browser && !gui.is_first() {
        return print(format_args!("The wizard is running already: {}", gui.launcher().display()));
    }
    print(format_args!("Open this link, and leave this program running: {}", gui.url()))?;
    gui.run()?;
    Ok(ExitCode::SUCCESS)
}

pub(crate) fn receipt(flags: flags::Receipt) -> Result {
    let anchor = flags.puzzle.as_deref().map(Anchor::Puzzle);
    let anchor = anchor.or(flags.trust.as_deref().map(Anchor::Authority));
    let anchor = anchor.ok_or("give --puzzle or --trust")?;
    let receipt = Receipt::verify(&flags.file, anchor, flags.document.as_deref())?;
    if flags.json {
        let mut report = json!(receipt.report());
        report["assignment"] = json!(receipt.assignment());
        print(serde_json::to_string_pretty(&report)?)?;
    } else {
        print(format_args!(
            "Genuine receipt for \"{}\": {}",
            receipt.assignment(),
            receipt.report()
        ))?;
    }
    Ok(exit_code(slice::from_ref(receipt.report())))
}

pub(crate) fn inspect(Inspect { file, json }: Inspect) -> Result {
    let description = cll_submit::inspect(&file)?;
    if json { print(serde_json::to_string_pretty(&description)?) } else { print(description) }
}
