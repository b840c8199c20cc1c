//! The instructor's commands.

use std::{
    io::{self, IsTerminal, Write},
    process::ExitCode,
    time::{Duration, Instant},
};

use cll_submit::{
    Check, Course, Extension, Puzzle, Report, Server, ServerOptions, Setup, Sheet, Term, Time,
    measure_rate, to_csv,
};
use serde_json::{json, to_string_pretty};

use crate::{
    Result,
    author::LOG_EVERY,
    cli::{
        institution::{Backup, Bench, Export, Extend, Format, Init, List, Publish, Serve, Verify},
        values::Received,
    },
    exit_code, note, print, write_csv,
};

pub(crate) fn bench(Bench { bits, json }: Bench) -> Result {
    let (rate, bits) = (measure_rate(bits), bits as u64);
    match json {
        true => print(json!({ "bits": bits, "squarings_per_second": rate })),
        false => print(format_args!("{rate} squarings a second at {bits} bits")),
    }
}

pub(crate) fn init(init: Init) -> Result {
    let rate = init.rate.unwrap_or_else(|| measure_rate(init.bits));
    let mut setup = Setup::new(init.name, init.deadline, rate);
    (setup.size, setup.chain, setup.authority) = (init.bits, init.chain, init.ca);
    setup.max_late = init.max_late.unwrap_or(setup.max_late);
    setup.server = init.server;
    let description = Course::create(&init.dir, &setup)?.puzzle().describe();
    if init.deadline < Time::now() {
        note("osrtlp: that deadline has passed already");
    }
    if init.rate.is_none() {
        note("osrtlp: the rate is this machine's; an author with a faster one gains time");
    }
    if init.json {
        return print(to_string_pretty(&description)?);
    }
    let puzzle = init.dir.join("puzzle.pem");
    print(format_args!(
        "Publish {}, and keep the keys beside it secret.\n{description}",
        puzzle.display()
    ))
}

pub(crate) fn serve(serve: Serve) -> Result {
    let mut options = ServerOptions::new(serve.listen);
    options.tls = serve.tls_cert.zip(serve.tls_key);
    options.max_size = serve.max_size.unwrap_or(options.max_size);
    options.max_storage = serve.max_storage.unwrap_or(options.max_storage);
    options.requests_per_minute = serve.requests_per_minute.unwrap_or(options.requests_per_minute);
    (options.trusted_proxies, options.downloads) = (serve.trusted_proxy, serve.downloads);
    let server = Server::bind_term(&Term::new(&serve.dir), options)?;
    let (url, token) = (server.url(), serve.dir.join("admin.token"));
    print(format_args!(
        "Upload page: {url}\nInstructor:  {url}admin (token in {})",
        token.display()
    ))?;
    server.run()?;
    Ok(ExitCode::SUCCESS)
}

pub(crate) fn verify(verify: Verify) -> Result {
    let mut check = Check::default();
    (check.proof, check.author) = (verify.proof, verify.author);
    match verify.received {
        Some(Received::Arrival(arrival)) => check.received = arrival,
        Some(Received::Sheet(path)) => {
            let sheet = check.sheet.insert(Sheet::new(&path));
            (sheet.time_zone, sheet.time_format) = (verify.time_zone, verify.time_format);
            sheet.encoding = verify.encoding;
        }
        None => {}
    }
    let reports = match (&verify.dir, &verify.puzzle) {
        (Some(dir), _) => Course::open(dir)?.verify(&verify.path, &check)?,
        (None, Some(puzzle)) => {
            let mut progress = SquaringProgress::default();
            let show = |done, total| progress.show(done, total);
            let reports = Puzzle::load(puzzle, None)?.verify(&verify.path, &check, show)?;
            note("osrtlp: judged by the terms in the puzzle, without any extension");
            reports
        }
        (None, None) => return Err("give --dir or --puzzle".into()),
    };
    match reports.as_slice() {
        [report] if verify.format.json && !check.is_bulk(&verify.path) => {
            print(to_string_pretty(report)?)
        }
        reports => show(reports, &verify.format),
    }?;
    Ok(exit_code(&reports))
}

/// Shows how far squaring again has come: in place on a terminal, and else in a line a minute.
#[derive(Default)]
struct SquaringProgress {
    /// When the current proof's first report came, and the squarings done by then.
    start: Option<(Instant, u64)>,
    logged: Option<Instant>,
}

impl SquaringProgress {
    fn show(&mut self, done: u64, total: u64) {
        let (start, before) = *self.start.get_or_insert((Instant::now(), done));
        let pace = start.elapsed().as_secs_f64() / done.saturating_sub(before) as f64;
        let left = Duration::try_from_secs_f64(pace * total.saturating_sub(done) as f64).ok();
        let left = left.filter(|_| done < total).map(|left| left.as_secs().div_ceil(60));
        let left = left.map(|minutes| format!(", about {minutes} min left")).unwrap_or_default();
        let percent = (100.0 * done as f64 / total as f64).floor();
        let line = format!("Squaring again: {percent}% of {total}{left}");
        if io::stderr().is_terminal() {
            let _ = write!(io::stderr(), "\r{line:70}{}", if done < total { "" } else { "\n" });
        } else if done == total || self.logged.is_none_or(|logged| logged.elapsed() >= LOG_EVERY) {
            self.logged = Some(Instant::now());
            note(line);
        }
        if done == total {
            self.start = None;
        }
    }
}

pub(crate) fn list(List { dir, students, format }: List) -> Result {
    let course = Course::open(&dir)?;
    if !students {
        return show(&course.submissions()?, &format);
    }
    match (course.overview()?, format) {
        (overview, Format { json: true, .. }) => print(to_string_pretty(&overview)?),
        (overview, Format { csv: false, out: None, .. }) => print(overview),
        (overview, Format { out, .. }) => write_csv(&overview.to_csv(), out.as_deref()),
    }
}

fn show(reports: &[Report], format: &Format) -> Result {
    if format.json {
        print(to_string_pretty(reports)?)
    } else if format.csv || format.out.is_some() {
        write_csv(&to_csv(reports), format.out.as_deref())
    } else if reports.is_empty() {
        print("Nothing has been handed in yet.")
    } else {
        print(reports.iter().map(Report::to_string).collect::<Vec<_>>().join("\n"))
    }
}

pub(crate) fn extend(flags: Extend) -> Result {
    let mut extension = Extension::default();
    extension.author = flags.author.map(|author| author.to_string());
    (extension.deadline, extension.max_late) = (flags.deadline, flags.max_late);
    (extension.rate, extension.undo, extension.confirmed) = (flags.rate, flags.undo, flags.yes);
    match Course::open(&flags.dir)?.extend(&extension) {
        Err(error) if error.needs_confirmation() => {
            Err(format!("{error}. Nothing was changed; if you mean it, add --yes").into())
        }
        outcome => print(outcome?),
    }
}

pub(crate) fn publish(Publish { dir, server }: Publish) -> Result {
    for path in Term::new(&dir).publish(&server)? {
        let puzzle = Puzzle::load(&path, None)?;
        print(format_args!("{} names {}", path.display(), puzzle.server().unwrap_or_default()))?;
    }
    Ok(ExitCode::SUCCESS)
}

pub(crate) fn export(Export { dir, out, json }: Export) -> Result {
    let overview = Course::open(&dir)?.export(&out)?;
    match json {
        true => print(to_string_pretty(&overview)?),
        false => print(format_args!("Wrote {}: {}", out.display(), overview.totals())),
    }
}

pub(crate) fn backup(Backup { dir, out, json }: Backup) -> Result {
    let lost = Term::new(&dir).back_up(&out)?;
    let lost = Vec::from_iter(lost.iter().map(|path| path.to_string_lossy()));
    match json {
        true => print(json!({ "out": out.to_string_lossy(), "lost": lost })),
        false => print(format_args!(
            "The backup is in {}. It holds the keys: keep it private.",
            out.display()
        )),
    }?;
    if lost.is_empty() {
        return Ok(ExitCode::SUCCESS);
    }
    Err(format!("these documents are missing or damaged, and are not in it: {}", lost.join(", "))
        .into())
}
