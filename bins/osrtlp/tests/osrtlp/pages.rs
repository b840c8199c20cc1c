//! The pages, as people use them.

use super::{browser::Browser, *};

#[test]
fn authors_upload_and_the_instructor_grants_an_extension() {
    const MARKUP: &str = "<img src=x> \"Eve\"";
    let desk = Desk::with_course(-1, SLOW, "");
    let ((_server, url), browser) = (desk.serve(""), Browser::new(&desk));
    browser.open(&url);
    browser.shows("The deadline has passed");
    browser.screenshot("upload");
    browser.enter("[name=author]", MARKUP);
    browser.choose("[name=document]", "essay.txt");
    browser.click("button");
    browser.shows("Received Late");
    browser.shows(MARKUP);

    // The solver replaces the proof between its choice and its upload.
    let solver = desk.start(&format!("{SOLVE} --json --for 2m"));
    wait_for("credit", || (solver.counts().last() > Some(&(200 * SLOW))).then_some(()));
    solver.interrupt();
    solver.line_after("\"frozen\"");
    browser.open(&url);
    browser.enter("[name=author]", "Ada");
    browser.choose("[name=proof]", "essay.txt.osr");
    browser.choose("[name=document]", "essay.txt.work/frozen/essay.txt");
    desk.ok(&format!("{SOLVE} --for 100ms"));
    browser.click("button");
    browser.shows("Received On time");
    browser.screenshot("receipt");
    browser.click("#receipt");
    let saved = desk.path("downloads/essay.txt.receipt");
    wait_for("the download", || fs::metadata(&saved).ok().filter(|file| file.len() > 0));
    desk.ok("osrtlp receipt downloads/essay.txt.receipt --puzzle course/puzzle.pem");

    browser.open(&format!("{url}/admin"));
    browser.enter("[name=token]", desk.read("course/admin.token").trim());
    browser.click("button");
    browser.shows("1 on time, 1 late");
    browser.shows(MARKUP);
    browser.screenshot("instructor");
    browser.enter("[name=author]", MARKUP);
    browser.enter("[name=deadline]", &in_seconds(3600).to_string());
    browser.click("button");
    browser.shows("2 on time, 0 late");
    browser.until("document.images.length === 0");
}

#[test]
fn the_wizard_solves_stops_resumes_and_uploads() {
    let (desk, address) = (Desk::with_course(3600, SLOW, ""), vacant_address());
    let (gui, browser) = (desk.start("osrtlp gui --allow-sleep"), Browser::new(&desk));
    browser.open(&gui.line_after("running: "));
    browser.shows("Choose the puzzle");
    browser.choose("#puzzle", "course/ca.crt");
    browser.shows("use the assignment's puzzle.pem");
    browser.choose("#puzzle", "course/puzzle.pem");
    browser.shows("Choose your finished document");
    browser.choose("#document", "essay.txt");
    browser.enter("#author", "Ada");
    browser.screenshot("wizard-document");
    browser.click("#start");
    browser.shows("you are covered");
    browser.until("document.getElementById('credit').textContent !== '0:00:00'");

    browser.click("#stop");
    browser.shows("Stopped");
    desk.ok("osrtlp verify osrtlp-work --dir course");
    browser.click("#resume");
    browser.shows("Solving");
    browser.enter("#url", &format!("http://{address}"));
    browser.click("#upload");
    browser.shows("the upload will be retried");
    browser.screenshot("wizard-credit");

    let _server = desk.serve_at(&address, "");
    browser.shows("Handed in On time");
    browser.screenshot("wizard-receipt");
    desk.ok(
        "osrtlp receipt osrtlp-work/*/essay.txt.receipt --trust course/ca.crt --document essay.txt",
    );
}
