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
    browser.press("button");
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
    browser.press("button");
    browser.shows("Received On time");
    browser.screenshot("receipt");
    browser.download("#receipt", "essay.txt.receipt");
    desk.ok("osrtlp receipt downloads/essay.txt.receipt --puzzle course/puzzle.pem");

    browser.open(&format!("{url}/admin"));
    browser.enter("[name=token]", desk.read("course/admin.token").trim());
    browser.press("button");
    browser.shows("1 on time\n1 late");
    browser.shows(MARKUP);
    browser.screenshot("instructor");
    browser.enter("[name=author]", MARKUP);
    browser.enter("[name=deadline]", &in_seconds(3600).to_string());
    browser.press("#extend");
    browser.shows("2 on time\n0 late");
    browser.until("document.images.length === 0");
}

/// A term of 120 students and three assignments, of which the first was due a moment ago.
fn large_term() -> Desk {
    const GIVEN: [&str; 12] = [
        "Ada", "Émile", "Wei", "Zoë", "Łukasz", "Noor", "Søren", "Priya", "Tomás", "Yuki", "Ömer",
        "Kofi",
    ];
    const FAMILY: [&str; 10] = [
        "Zhang", "Åberg", "de Vries", "O'Neill", "Okafor", "Çelik", "Novák", "Haddad", "Baker",
        "Ito",
    ];
    let desk = Desk::new();
    let row =
        |n: usize| format!("{},{},{},s{n}@example.edu\n", GIVEN[n % 12], FAMILY[n / 12], 1000 + n);
    let rows = String::from_iter((0..119).map(row)) + "Wei,Zhang,1119,other@example.edu\n";
    desk.write("roster.csv", format!("First name,Last name,ID number,Email address\n{rows}"));
    for (folder, name, days) in
        [("essay1", "Essay 1", 1), ("essay2", "Essay 2", 14), ("project", "Project", 40)]
    {
        let deadline = in_seconds(days * 86_400);
        desk.ok(&format!(
            "osrtlp init --dir term/{folder} --name '{name}' --deadline {deadline} --rate {SLOW}"
        ));
    }
    desk.ok("osrtlp roster --dir term roster.csv; osrtlp group --dir term/project 'Team A' 1000 1001 1002");
    desk.write("programs/osrtlp-windows.exe", "MZ");
    desk.write("programs/osrtlp-linux", "ELF");
    desk
}

/// Hands in for most of the class, through `curl`, which may have options of its own.
fn hand_in_for_the_class(desk: &Desk, curl: &str, url: &str) {
    let tokens = desk.tokens();
    let upload = |folder: &str, students: std::ops::Range<usize>| {
        let request = |n: usize| {
            desk.write(
                &format!("work/{n}/essay.pdf"),
                format!("{folder} by {n}\n").repeat(n % 97 * 50 + 1),
            );
            let token = &tokens[&n.to_string()];
            format!(
                "{curl} -fsS -F token={token} -F document=@work/{n}/essay.pdf {url}/{folder}/submissions"
            )
        };
        desk.ok(&format!("curl {}", Vec::from_iter(students.map(request)).join(" --next ")));
    };
    upload("essay1", 1000..1100);
    desk.ok(&format!("osrtlp extend --dir term/essay1 --deadline {}", in_seconds(0)));
    upload("essay1", 1100..1112);
    upload("essay2", 1010..1040);
    upload("project", 1001..1002);
    desk.ok(&format!(
        "osrtlp solve essay.txt --puzzle term/essay1/puzzle.pem --author 1112 --allow-sleep --for 50ms
         curl {curl} -fsS -F token={} -F proof=@essay.txt.osr {url}/essay1/submissions",
        tokens["1112"]
    ));
}

/// What a student and the instructor do in a term, all by following links from `url`.
fn use_the_term(desk: &Desk, url: &str, name: &str) {
    let browser = Browser::new(desk);
    browser.open(&format!("{url}/"));
    browser.shows("The program for Windows");
    browser.screenshot(&format!("{name}-assignments"));
    browser.press("a[href$='essay2/']");
    browser.shows("Hand in your work");
    browser.download("a[href$='osrtlp-windows.exe']", "osrtlp-windows.exe");
    browser.download("a[href$='puzzle.pem']", "puzzle.pem");
    assert_eq!(desk.read("downloads/puzzle.pem"), desk.read("term/essay2/puzzle.pem"));
    assert_eq!(
        browser.evaluate("document.getElementById('address').textContent"),
        format!("{url}/essay2/")
    );

    // A refusal leaves the form as it was, with its file.
    desk.write("large.pdf", vec![b'x'; 3_000_000]);
    browser.enter("[name=token]", "0123");
    browser.choose("[name=document]", "large.pdf");
    browser.press("form button");
    browser.shows("Not handed in. The token is missing or wrong");
    browser.screenshot(&format!("{name}-refused"));
    browser.enter("[name=token]", &desk.tokens()["1119"]);
    browser.press("form button");
    browser.shows("Received On time");
    browser.shows("Wei Zhang (1119)");
    browser.shows("3 MB");

    browser.open(&format!("{url}/admin/"));
    browser.enter("[name=token]", desk.read("term/admin.token").trim());
    browser.press("button");
    browser.shows("100 on time\n12 late\n1 file missing\n7 not handed in");
    browser.shows("Students 120 of 120");
    browser.screenshot(&format!("{name}-term"));
    let names = "[...document.querySelectorAll('bdi')].map((name) => name.textContent)";
    let names =
        browser.evaluate(&format!("{names}.filter((name) => name.startsWith('Ada')).join()"));
    let sorted = "Åberg,Baker,Çelik,de Vries,Haddad,Ito,Novák,O'Neill,Okafor,Zhang";
    assert_eq!(names.as_str().unwrap().replace("Ada ", ""), sorted);

    browser.press("h2 a[href$='essay1/admin']");
    browser.shows("the server was up from the deadline on");
    browser.screenshot(&format!("{name}-assignment"));
    browser.enter("[name=search]", "wei ZHANG");
    browser.press("#search");
    browser.shows("Students 2 of 120");
    browser.download("#export", "Essay 1.zip");
    assert_eq!(
        desk.ok("unzip -qq -t downloads/Essay*; unzip -Z1 downloads/Essay* | wc -l").trim(),
        "113"
    );
    browser.press("a[href$='status=missing']");
    browser.shows("Students 7 of 120");

    browser.enter("[name=author]", "Wei Zhagn");
    browser.press("#extend");
    browser.shows("the nearest names are \"Wei Zhang (1002)\", \"Wei Zhang (1119)\"");
    browser.enter("[name=author]", "");
    browser.enter("[name=deadline]", &in_seconds(366 * 86_400).to_string());
    browser.press("#extend");
    browser.shows("check the year");
    browser.screenshot(&format!("{name}-confirm"));
    browser.tick("[name=confirm]");
    browser.press("#extend");
    browser.shows("112 on time\n0 late");

    browser.press("#sign-out");
    browser.shows("For the instructor");
    browser.open(&format!("{url}/project/admin"));
    browser.shows("For the instructor");
    browser.open(&format!("{url}/essay9/"));
    browser.shows("No assignment has this address");
    browser.until("getComputedStyle(document.querySelector('section')).borderTopWidth === '1px'");
}

#[test]
fn a_term_of_120_students_and_three_assignments() {
    let desk = large_term();
    let (_server, url) = desk.serve("--downloads programs");
    hand_in_for_the_class(&desk, "", &url);
    use_the_term(&desk, &url, "direct");
}

#[test]
fn the_same_term_behind_nginx_with_tls_under_a_sub_path() {
    let desk = large_term();
    let (_server, direct) = desk.serve("--downloads programs --trusted-proxy 127.0.0.0/8");
    let (_nginx, url) = crate::proxies::nginx(&desk, &direct, |snippet| snippet);
    hand_in_for_the_class(&desk, "--cacert root.crt", &url);
    desk.says(
        &format!(
            "osrtlp publish --dir term --server {url}; echo Plan. > plan.txt
             SSL_CERT_FILE=root.crt osrtlp solve plan.txt --puzzle term/project/puzzle.pem \
                 --author 'Kofi Zhang' --token {} --allow-sleep",
            desk.tokens()["1011"]
        ),
        0,
        "ON TIME",
    );
    use_the_term(&desk, &url, "nginx");
}
