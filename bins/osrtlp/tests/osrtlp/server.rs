//! The web service, as scripts use it.

use std::{
    io::{self, Write},
    net::TcpStream,
};

use super::*;

const ADMIN: &str = "curl -sS -H \"Authorization: Bearer $(cat course/admin.token)\"";

#[track_caller]
pub(crate) fn post(desk: &Desk, url: &str, fields: &str, status: u16) -> Value {
    let code = desk.ok(&format!("curl -sS -o answer -w %{{http_code}} {fields} {url}/submissions"));
    assert_eq!(code, status.to_string(), "{fields}: {}", desk.read("answer"));
    serde_json::from_str(&desk.read("answer")).unwrap()
}

#[track_caller]
pub(crate) fn refused(desk: &Desk, url: &str, fields: &str, status: u16, reason: &str) {
    let answer = post(desk, url, fields, status);
    assert!(answer["error"].as_str().unwrap().contains(reason), "{answer}");
}

/// As Notepad and PowerShell save it.
fn utf16(text: &str) -> Vec<u8> {
    format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect()
}

#[test]
fn an_early_upload_needs_no_proof_and_a_retry_is_the_same_submission() {
    let desk = Desk::with_course(3600, SLOW, "");
    let (_server, url) = desk.serve("");
    let first = post(&desk, &url, "-F author=Ada -F document=@essay.txt", 200);
    assert_eq!(first["on_time"], true);
    assert_eq!(post(&desk, &url, "-F document=@essay.txt -F 'author=Ada '", 200), first);

    fs::write(desk.path("receipt"), first["receipt"].as_str().unwrap()).unwrap();
    desk.says(
        "osrtlp receipt receipt --puzzle course/puzzle.pem --document essay.txt",
        0,
        "ON TIME",
    );
    desk.says("osrtlp inspect receipt", 0, "essay.txt by Ada");
    desk.says(
        "osrtlp serve --dir course --listen 127.0.0.1:0",
        1,
        "another osrtlp is working here",
    );
}

#[test]
fn the_proof_fixes_the_time_and_only_its_own_file_may_follow() {
    let desk = Desk::with_course(3600, SLOW, "");
    let (_server, url) = desk.serve("");
    desk.ok(&format!("{SOLVE} --for 50ms; echo Improved. > other.txt"));
    refused(&desk, &url, "-F proof=@essay.txt.osr -F document=@other.txt", 400, "not the one");
    refused(&desk, &url, "-F proof=@essay.txt.osr -F author=Eve", 400, "another author");
    refused(&desk, &url, "-F proof=@other.txt", 400, "no proof is in it");

    let first = post(&desk, &url, "-F proof=@essay.txt.osr", 200);
    assert!(first["file_received"].is_null());
    let other = post(&desk, &url, "-F author=Ada -F document=@other.txt", 200);
    assert!(other["submission"] != first["submission"] && other["squarings"] == 0);
    let whole = post(&desk, &url, "-F author=Ada -F document=@essay.txt", 200);
    for field in ["submission", "received", "finished_by"] {
        assert_eq!(whole[field], first[field]);
    }
    desk.ok(&format!(
        "{ADMIN} -f {url}/admin/submissions/1/document -o copy; cmp copy essay.txt
         {ADMIN} -f {url}/admin/submissions/1/proof -o copy.osr; osrtlp verify copy --dir course"
    ));
}

#[test]
fn a_proof_is_taken_however_it_was_saved() {
    let desk = Desk::with_course(3600, SLOW, "");
    let (_server, url) = desk.serve("");
    desk.ok(&format!("{SOLVE} --for 0s"));
    let proof = desk.read("essay.txt.osr");
    for saved in [utf16(&proof), [b"Gr\xfc\xdfe\r\n", proof.as_bytes()].concat()] {
        fs::write(desk.path("saved"), saved).unwrap();
        assert_eq!(post(&desk, &url, "-F proof=@saved", 200)["author"], "Ada");
    }
    fs::write(desk.path("saved"), proof + &" ".repeat(1 << 20)).unwrap();
    refused(&desk, &url, "-F proof=@saved", 413, "the proof is over 1048576 bytes");
}

#[test]
fn a_stalled_upload_counts_from_its_last_byte() {
    let desk = Desk::with_course(3600, SLOW, "");
    let (_server, url) = desk.serve("");
    let part = "--b\r\nContent-Disposition: form-data; name=";
    let begun =
        format!("{part}author\r\n\r\nEve\r\n{part}document; filename=a\r\n\r\nBegun in time");
    let rest = " and ended late.\r\n--b--\r\n";
    let mut socket = TcpStream::connect(url.trim_start_matches("http://")).unwrap();
    write!(
        socket,
        "POST /submissions HTTP/1.1\r\nHost: test\r\nConnection: close\r\nContent-Length: {}\r\n\
         Content-Type: multipart/form-data; boundary=b\r\n\r\n{begun}",
        begun.len() + rest.len()
    )
    .unwrap();
    wait_for("the first bytes", || {
        fs::read_dir(desk.path("course/store/incoming")).unwrap().next()
    })
    .unwrap();
    desk.ok(&format!("osrtlp extend --dir course --deadline {}; sleep 0.1", in_seconds(0)));
    socket.write_all(rest.as_bytes()).unwrap();
    let answer = io::read_to_string(socket).unwrap();
    assert!(answer.contains("\"on_time\":false"), "{answer}");
}

#[test]
fn tokens_keep_one_author_from_submitting_as_another() {
    let desk = Desk::with_course(3600, SLOW, "");
    let (_server, url) = desk.serve("");
    let tokens = desk.json("osrtlp token --dir course Ada Eve --json", 0);
    let [ada, eve] = ["Ada", "Eve"].map(|name| tokens[name].as_str().unwrap());
    desk.ok(&format!("{SOLVE} --for 0s"));

    let as_ada = "-F author=Ada -F document=@essay.txt";
    refused(&desk, &url, as_ada, 403, "missing or wrong");
    refused(&desk, &url, &format!("{as_ada} -F token={eve}"), 403, "the token is for \"Eve\"");
    refused(&desk, &url, &format!("-F proof=@essay.txt.osr -F token={eve}"), 400, "another author");
    desk.start(&format!("{SOLVE} --submit {url}")).line_after("the server refuses: the token");
    desk.says("osrtlp list --dir course", 0, "Nothing has been handed in");

    desk.says(&format!("OSRTLP_TOKEN={ada} {SOLVE} --submit {url}"), 0, "ON TIME");
    desk.ok("osrtlp token --dir course Ada");
    refused(&desk, &url, &format!("{as_ada} -F token={ada}"), 403, "missing or wrong");
}

#[test]
fn the_instructors_routes_need_the_token_and_forms_need_our_page() {
    let desk = Desk::with_course(-60, SLOW, "");
    let (_server, url) = desk.serve("");
    post(&desk, &url, "-F author=Ada -F document=@essay.txt", 200);
    let status =
        |request: &str| desk.ok(&format!("curl -sS -o answer -w %{{http_code}} {request}"));
    let extend = format!("--data-urlencode deadline={} {url}/admin/deadline", in_seconds(60));
    let routes = [
        "",
        "/submissions.csv",
        "/submissions.json",
        "/submissions/1/document",
        "/submissions/1/proof",
    ];
    for request in routes.map(|route| format!("{url}/admin{route}")).iter().chain([&extend]) {
        assert_eq!(status(request), "401");
        assert_eq!(status(&format!("-H 'Authorization: Bearer guess' {request}")), "401");
    }
    assert_eq!(status(&format!("-d token=guess {url}/admin/login")), "401");
    assert_eq!(
        status(&format!("-c jar -d token=$(cat course/admin.token) {url}/admin/login")),
        "303"
    );
    assert_eq!(status(&format!("-b jar {extend}")), "403");

    let on_time =
        || desk.json(&format!("{ADMIN} {url}/admin/submissions.json"), 0)[0]["on_time"].clone();
    assert_eq!(on_time(), false);
    desk.ok(&format!("{ADMIN} -f {extend}"));
    assert_eq!(on_time(), true);
}

#[test]
fn names_stay_text_in_headers_paths_and_csv() {
    let desk = Desk::with_course(3600, SLOW, "");
    let (_server, url) = desk.serve("");
    let fields =
        "--form-string 'author==1+1' -F 'document=@essay.txt;filename=\"../../-é;x=y.html\"'";
    assert_eq!(post(&desk, &url, fields, 200)["file"], "-é;x=y.html");
    assert_eq!(desk.ok("find . -name '*.html'"), "");
    let csv = desk.ok(&format!("{ADMIN} {url}/admin/submissions.csv"));
    assert!(csv.contains("\n\"'-é;x=y.html\",\"'=1+1\","), "{csv}");
    let head = desk.ok(&format!("{ADMIN} -i {url}/admin/submissions/1/document"));
    for line in
        ["attachment; filename=\"_1_1_-_-__x_y.html\";", "application/octet-stream", "nosniff"]
    {
        assert!(head.contains(line), "{head}");
    }
}

#[test]
fn sizes_and_rates_are_limited() {
    let desk = Desk::with_course(3600, SLOW, "");
    let (server, url) = desk.serve("--max-size 1kB --max-storage 1500");
    desk.ok(
        "head -c 1000 /dev/zero > a; head -c 999 /dev/zero > b; head -c 1001 /dev/zero > essay.txt",
    );
    refused(&desk, &url, "-F author=Ada -F document=@essay.txt", 413, "may have 1000 bytes");
    post(&desk, &url, "-F author=Ada -F document=@a", 200);
    refused(&desk, &url, "-F author=Ada -F document=@b", 507, "storage is full");
    refused(&desk, &url, "-F author=Ada -F document=@a -F document=@b", 400, "at most once");
    refused(&desk, &url, "-F document=@a", 400, "the author is missing");
    refused(&desk, &url, "-d author=Ada", 400, "multipart/form-data");
    assert_eq!(desk.ok("osrtlp list --dir course | wc -l; ls course/store/incoming").trim(), "1");
    desk.start(&format!("{SOLVE} --submit {url}")).line_after("the server takes 1000");
    let other = format!("{} --submit {url}", SOLVE.replace("essay.txt", "b"));
    desk.start(&other).line_after("the server refuses: the server's storage is full");

    drop(server);
    let (_server, url) = desk.serve("--requests-per-minute 2");
    let codes = desk.ok(&format!("curl -sS -o page -w '%{{http_code}} ' '{url}/?[1-3]'"));
    assert_eq!(codes, "200 200 429 ");
}

#[test]
fn only_the_wizards_own_page_can_drive_it() {
    let desk = Desk::with_course(3600, SLOW, "");
    let gui = desk.start("osrtlp gui --allow-sleep --trust course/ca.crt");
    let link = gui.line_after("running: ");
    let (url, token) = link.split_once('#').unwrap();
    let status = |options: &str, route: &str| {
        desk.ok(&format!("curl -sS -o answer -w %{{http_code}} {options} {url}api/{route}"))
    };
    let ours = format!("-H 'Authorization: Bearer {token}' --data-binary @course/puzzle.pem");
    for route in ["status", "puzzle", "document?name=a", "start", "stop"] {
        assert_eq!(status(if route == "status" { "" } else { "-d x" }, route), "403");
    }
    assert_eq!(status(&format!("{ours} -H 'Origin: https://example.com'"), "puzzle"), "403");
    assert_eq!(status(&format!("{ours} -H 'Host: example.com'"), "puzzle"), "403");
    fs::write(desk.path("saved"), utf16(&desk.read("course/puzzle.pem"))).unwrap();
    assert_eq!(status(&ours.replace("course/puzzle.pem", "saved"), "puzzle"), "200");
    assert_eq!(status(&ours, "document?name=../../escaped"), "200");
    assert!(!desk.path("escaped").exists());

    desk.ok(&format!("osrtlp init --dir other --name B --rate 1 --deadline {}", in_seconds(60)));
    assert_eq!(status(&ours.replace("course/", "other/"), "puzzle"), "400");
}

#[test]
fn the_last_version_sent_counts_and_totals_count_students() {
    let desk = Desk::with_course(3600, SLOW, "");
    let (_server, url) = desk.serve("");
    desk.ok("echo A > a; echo B > b; echo C > c");
    let send = |file: &str| post(&desk, &url, &format!("-F author=Ada -F document=@{file}"), 200);
    let counting =
        || desk.json("osrtlp list --dir course --students --json", 0)[0]["work"]["file"].clone();
    for file in ["a", "b", "a"] {
        assert_eq!((&send(file)["counts"], counting()), (&true.into(), file.into()));
    }
    // After the deadline, neither a new version nor an old one displaces it.
    desk.ok(&format!("osrtlp extend --dir course --deadline {}; sleep 0.01", in_seconds(0)));
    for file in ["c", "b"] {
        assert_eq!((&send(file)["counts"], counting()), (&false.into(), "a".into()));
    }
    desk.says("osrtlp list --dir course --students", 0, "1 on time, 0 late, 0 file missing");
}

#[test]
fn a_proof_alone_is_file_missing_and_a_changed_document_is_told_so() {
    let desk = Desk::with_course(3600, SLOW, "");
    let (_server, url) = desk.serve("");
    desk.ok(&format!("{SOLVE} --for 0s; echo Improved. >> essay.txt"));
    post(&desk, &url, "-F proof=@essay.txt.osr", 200);
    desk.ok(&format!("osrtlp extend --dir course --deadline {}; sleep 0.01", in_seconds(0)));
    let changed = post(&desk, &url, "-F author=Ada -F document=@essay.txt", 200);
    assert!(changed["warnings"].as_str().unwrap().contains("send the frozen copy"), "{changed}");
    let totals = "osrtlp list --dir course --students";
    desk.says(totals, 0, "0 on time, 0 late, 1 file missing");
    post(&desk, &url, "-F author=ADA -F document=@essay.txt.work/frozen/essay.txt", 200);
    desk.says(totals, 0, "1 on time, 0 late, 0 file missing");
}

#[test]
fn a_wrong_file_draws_a_warning_and_displaces_no_document() {
    let desk = Desk::with_course(3600, SLOW, "");
    let (_server, url) = desk.serve("");
    desk.ok(&format!("{SOLVE} --for 0s; : > empty.pdf"));
    let send = |file: &str| post(&desk, &url, &format!("-F author=Ada -F document=@{file}"), 200);
    let real = send("essay.txt");
    assert_eq!((&real["size"], &real["warnings"]), (&10.into(), &Value::Null));
    for (file, warning) in
        [("empty.pdf", "empty"), ("essay.txt.osr", "a proof"), ("course/puzzle.pem", "puzzle")]
    {
        let answer = send(file);
        assert!(
            answer["warnings"].as_str().unwrap().contains(warning) && answer["counts"] == false,
            "{answer}"
        );
    }
    desk.says(&(SOLVE.replace("essay.txt", "empty.pdf") + " --for 0s"), 0, "the file is empty");
}

#[test]
fn a_name_in_another_case_than_the_tokens_keeps_its_credit() {
    let desk = Desk::with_course(3600, SLOW, "");
    let (_server, url) = desk.serve("");
    let tokens = desk.json("osrtlp token --dir course Ada --json", 0);
    desk.ok(&(SOLVE.replace("Ada", "ADA") + " --for 50ms"));
    let credit = desk.json(&format!("{VERIFY} --json"), 0)["squarings"].as_u64();
    desk.ok(&format!("{SOLVE} --submit {url} --token {}", tokens["Ada"].as_str().unwrap()));
    let stored = &desk.json("osrtlp list --dir course --json", 0)[0];
    assert!(stored["author"] == "Ada" && stored["squarings"].as_u64() >= credit, "{stored}");
}

#[test]
fn downloads_have_distinct_names_and_csv_files_suit_excel() {
    let desk = Desk::with_course(3600, SLOW, "");
    let (_server, url) = desk.serve("");
    let fallback = |author: &str| {
        let fields = format!("-F author={author} -F 'document=@essay.txt;filename=a%22b%22.txt'");
        let answer = post(&desk, &url, &fields, 200);
        assert_eq!(answer["file"], "a_b_.txt");
        let head = desk
            .ok(&format!("{ADMIN} -i {url}/admin/submissions/{}/document", answer["submission"]));
        head.split('"').nth(1).unwrap().to_owned()
    };
    assert_ne!(fallback("أحمد"), fallback("محمد"));
    let printed =
        desk.ok("osrtlp list --dir course --out list.csv; osrtlp list --dir course --csv");
    assert_eq!(desk.read("list.csv"), format!("\u{feff}{printed}"));
}

#[test]
fn browsers_get_pages_for_errors_and_keep_what_they_typed() {
    let desk = Desk::with_course(3600, SLOW, "");
    let (server, url) = desk.serve("--requests-per-minute 2");
    let browser = "curl -sS -H 'Accept: text/html'";
    desk.says(
        &format!("{browser} -F author=Ada {url}/submissions"),
        0,
        "name=\"author\" value=\"Ada\"",
    );
    desk.says(&format!("{browser} {url}/nowhere"), 0, "<h1>Not found");
    desk.says(&format!("{browser} {url}/"), 0, ">Too many requests");
    server.line_after("raise --requests-per-minute");
}

#[test]
fn signing_out_ends_the_session_on_the_server() {
    let desk = Desk::with_course(3600, SLOW, "");
    let (_server, url) = desk.serve("");
    let status =
        |request: &str| desk.ok(&format!("curl -sS -b jar -o page -w %{{http_code}} {request}"));
    desk.ok(&format!("curl -sS -c jar -d token=$(cat course/admin.token) {url}/login"));
    assert_eq!(status(&format!("-d form_key=guess {url}/logout")), "403");
    assert_eq!(status(&format!("{url}/admin")), "200");
    let key =
        desk.read("page").split_once("name=\"form_key\" value=\"").unwrap().1[..32].to_owned();
    assert_eq!(status(&format!("-d form_key={key} {url}/logout")), "303");
    assert_eq!(status(&format!("{url}/admin")), "401");
}

#[test]
fn a_class_behind_one_address_gets_in_all_at_once() {
    let desk = Desk::with_course(3600, SLOW, "");
    let (_server, url) = desk.serve("");
    let connect = |_| TcpStream::connect(url.trim_start_matches("http://")).unwrap();
    let part = "--b\r\nContent-Disposition: form-data; name=";
    let begin = |(n, mut socket): (usize, TcpStream)| {
        let body = format!("{part}author\r\n\r\ns{n}\r\n{part}document; filename=a\r\n\r\n{n}\r\n");
        let head = "POST /submissions HTTP/1.1\r\nHost: test\r\nConnection: close\r\n\
                    Content-Type: multipart/form-data; boundary=b\r\nContent-Length:";
        write!(socket, "{head} {}\r\n\r\n{body}", body.len() + "--b--".len()).unwrap();
        socket
    };
    let mut sockets = Vec::from_iter((0..200).map(connect).enumerate().map(begin));
    sockets.iter_mut().for_each(|socket| socket.write_all(b"--b--").unwrap());
    for socket in sockets {
        assert!(io::read_to_string(socket).unwrap().contains("\"on_time\":true"));
    }
    let codes = desk
        .ok(&format!("curl -sS -o page -w '%{{http_code}}\n' '{url}/upload.js?[1-1500]' | uniq"));
    assert_eq!(codes, "200\n");
}

#[test]
#[cfg(target_os = "linux")]
fn a_full_disk_is_a_507_and_loses_nothing() {
    let desk = Desk::with_course(3600, SLOW, "");
    desk.ok("mkdir small; head -c 300000 /dev/urandom > large");
    let server = desk.start(
        "unshare --map-root-user --mount sh -ec 'mount -t tmpfs -o size=2m none small
         cp -r course small; exec osrtlp serve --dir small/course --listen 127.0.0.1:0'",
    );
    let url = server.line_after("Upload page: ").trim_end_matches('/').to_owned();
    let filler = format!("/proc/{}/cwd/small/filler", server.child.id());
    desk.ok(&format!("{SOLVE} --for 0s; head -c 3000000 /dev/zero > {filler} || :"));
    refused(&desk, &url, "-F author=Ada -F document=@large", 507, "disk is full");
    refused(&desk, &url, "-F proof=@essay.txt.osr", 507, "disk is full");
    desk.ok(&format!("rm {filler}"));
    assert_eq!(post(&desk, &url, "-F author=Ada -F document=@large", 200)["submission"], 1);
}
