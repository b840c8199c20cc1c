//! A class behind one address opens the upload page and hands in, all in the same instant.
//!
//! The server is a process of its own, with its default limits, so that Linux can tell its memory.

use std::{
    env, fs,
    io::{self, BufRead, BufReader, Write},
    net::TcpStream,
    path::Path,
    process::{Command, Stdio},
    sync::Barrier,
    thread,
    time::{Duration, Instant},
};

use cll_submit::{Course, Server, ServerOptions, Setup, Sheet, Term, Time};

use crate::Result;

/// Names the folder that this program is to serve, in place of running a benchmark.
pub(crate) const SERVE: &str = "OSRTLP_BENCH_SERVE";

const STUDENTS: usize = 500;
const DOCUMENT_LEN: usize = 2_000_000;
const TIMEOUT: Duration = Duration::from_secs(120);

pub(crate) fn serve(folder: &Path) -> Result {
    let server =
        Server::bind(Course::open(folder)?, ServerOptions::new(([127, 0, 0, 1], 0).into()))?;
    println!("{}", server.url());
    // The pipe closes when the benchmark ends, however that happens.
    thread::spawn(|| server.run());
    Ok(io::stdin().read_line(&mut String::new()).map(drop)?)
}

pub(crate) fn upload(folder: &Path) -> Result {
    let deadline = Time::now().plus(Duration::from_secs(3600));
    let course = Course::create(folder, &Setup::new("Benchmark".parse()?, deadline, 1_000_000))?;
    let (term, roster) = (Term::new(folder), Sheet::new(&folder.join("roster.csv")));
    let rows = String::from_iter((1..=STUDENTS).map(|id| format!("{id},Student {id}\n")));
    fs::write(&roster.path, format!("id,name\n{rows}"))?;
    term.import_roster(&roster, false)?;
    let tokens = Vec::from_iter(term.tokens()?.into_iter().filter_map(|holder| holder.token));

    let mut command = Command::new(env::current_exe()?);
    let mut server =
        command.env(SERVE, folder).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
    let url = BufReader::new(server.stdout.take().ok_or("no pipe")?).lines().next();
    let address = url.ok_or("the server did not start")??.replace("http://", "").replace('/', "");

    let (filler, connected) = (vec![b'x'; DOCUMENT_LEN - 32], Barrier::new(STUDENTS));
    let start = Instant::now();
    let accepted = thread::scope(|scope| {
        let student = |token| hand_in(&address, token, &filler, &connected).is_ok_and(|ok| ok);
        let students = Vec::from_iter(tokens.iter().map(|it| scope.spawn(move || student(it))));
        students.into_iter().flat_map(|student| student.join()).filter(|&ok| ok).count()
    });
    let seconds = start.elapsed().as_secs_f64();
    let status = fs::read_to_string(format!("/proc/{}/status", server.id()))?;
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).ok_or("no VmHWM")?;
    let megabytes = peak.trim().trim_end_matches(" kB").parse::<f64>()? * 1024.0 / 1e6;
    server.wait()?;
    println!(
        "{accepted} of {STUDENTS} uploads of 2 MB accepted in {seconds:.1} s; the server's peak \
         memory was {megabytes:.0} MB; stored: {}",
        course.overview()?.totals()
    );
    Ok(())
}

/// Each document begins with its student's token, so that no two are the same.
fn hand_in(address: &str, token: &str, filler: &[u8], connected: &Barrier) -> io::Result<bool> {
    let connect = |request: &str| {
        let mut socket = TcpStream::connect(address)?;
        socket.set_read_timeout(Some(TIMEOUT))?;
        socket.set_write_timeout(Some(TIMEOUT))?;
        write!(socket, "{request}Host: bench\r\nConnection: close\r\n\r\n").map(|()| socket)
    };
    let is_ok =
        |socket| io::read_to_string(socket).map(|answer| answer.starts_with("HTTP/1.1 200"));
    let get =
        |path| connect(&format!("GET {path} HTTP/1.1\r\n")).and_then(is_ok).is_ok_and(|ok| ok);
    let has_page = ["/", "/style.css", "/upload.js"].into_iter().all(get);
    connected.wait();

    let head =
        format!("--b\r\nContent-Disposition: form-data; name=document; filename=a\r\n\r\n{token}");
    let body = [head.as_bytes(), filler, b"\r\n--b--\r\n"];
    let mut socket = connect(&format!(
        "POST /submissions HTTP/1.1\r\nAuthorization: Bearer {token}\r\nContent-Length: {}\r\n\
         Content-Type: multipart/form-data; boundary=b\r\n",
        body.iter().map(|part| part.len()).sum::<usize>()
    ))?;
    body.iter().try_for_each(|part| socket.write_all(part))?;
    Ok(is_ok(socket)? && has_page)
}
