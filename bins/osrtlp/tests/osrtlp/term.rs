//! A term with its roster, its tokens, its groups and its exports.

use super::{
    server::{post, refused},
    *,
};

fn upload(token: &str, file: &str) -> String {
    format!("-F token={token} -F document=@{file}")
}

#[test]
fn namesakes_are_two_people_and_one_token_lasts_the_term() {
    let desk = Desk::with_term();
    let ((_server, url), tokens) = (desk.serve(""), desk.tokens());
    desk.ok(&format!(
        "osrtlp init --dir term/new --name New --rate 1 --deadline {}",
        in_seconds(3600)
    ));
    for assignment in ["essay1", "essay2", "new"] {
        let url = format!("{url}/{assignment}");
        refused(&desk, &url, "-F 'author=Wei Zhang' -F document=@essay.txt", 403, "token");
        for id in ["2", "3"] {
            assert_eq!(post(&desk, &url, &upload(&tokens[id], "essay.txt"), 200)["student"], id);
        }
    }
    let students = desk.json("osrtlp list --dir term/essay1 --students --json", 0);
    assert_eq!(column(&students, "student"), ["1", "4", "2", "3"]);
    assert_eq!(column(&students, "status"), ["missing", "missing", "on_time", "on_time"]);

    let extend =
        format!("osrtlp extend --dir term/essay1 --deadline {} --author", in_seconds(7200));
    desk.says(&format!("{extend} 'Wei Zhang'"), 1, "give an id: 2, 3");
    desk.says(
        &format!("{extend} 'Emil Borell' --yes"),
        1,
        "the nearest names are \"Émile Borel (4)\"",
    );
    desk.ok(&format!("{extend} 3"));
    let deadlines = column(&desk.json("osrtlp list --dir term/essay1 --json", 0), "deadline");
    assert_ne!(deadlines[0], deadlines[1]);
}

#[test]
fn importing_again_changes_only_what_is_new() {
    let desk = Desk::with_term();
    let ((_server, url), before) = (desk.serve(""), desk.tokens());
    let (url, import) = (url + "/essay1", "osrtlp roster --dir term roster.csv");
    post(&desk, &url, &upload(&before["4"], "essay.txt"), 200);
    desk.ok("osrtlp token --dir term --revoke 2");
    desk.says(import, 0, "0 added, 0 updated, 4 unchanged");
    refused(&desk, &url, &upload(&before["2"], "essay.txt"), 403, "token");

    desk.write("roster.csv", "id,name\n001,Ada King\n2,Wei Zhang\n3,Wei Zhang\n5,=Eve\n6,\n");
    desk.says(import, 1, "roster.csv, line 6: \"6\" has no name");
    desk.says(&format!("sed -i '$d' roster.csv; {import}"), 0, "1 added, 1 updated, 2 unchanged");
    let after = desk.tokens();
    assert!(["1", "3", "4"].iter().all(|&id| after[id] == before[id]) && after["2"].is_empty());
    post(&desk, &url, &upload(&after["5"], "essay.txt"), 200);

    desk.says(&format!("{import} --remove-absent"), 0, "Removed: Émile Borel (4)");
    refused(&desk, &url, &upload(&before["4"], "essay.txt"), 403, "token");
    desk.says("osrtlp list --dir term/essay1", 0, "by Émile Borel (4)");

    desk.ok("osrtlp token --dir term 2; osrtlp token --dir term --list --out merge.csv");
    let merge = desk.read("merge.csv");
    assert!(
        merge.starts_with("\u{feff}id,name,email,token,") && merge.contains("\"'=Eve\""),
        "{merge}"
    );
    assert!(
        merge.contains(&format!("\"Ada King\",\"ada@example.edu\",\"{}\"", before["1"])),
        "{merge}"
    );
    post(&desk, &url, &upload(&desk.tokens()["2"], "essay.txt"), 200);
    assert_eq!(desk.ok("stat -c %a merge.csv term/roster.db term/admin.token"), "600\n600\n600\n");
}

#[test]
fn an_assignment_keeps_its_work_and_tokens_when_it_joins_a_term() {
    let desk = Desk::with_course(3600, SLOW, "");
    desk.says("osrtlp token --dir course roster.csv", 2, "osrtlp roster");
    let named = desk.json("osrtlp token --dir course 'Lovelace, Ada' --json", 0);
    let old = upload(named["Lovelace, Ada"].as_str().unwrap(), "essay.txt");
    let (server, url) = desk.serve("");
    post(&desk, &url, &old, 200);
    drop(server);

    desk.write("roster.csv", ROSTER);
    desk.ok("mkdir term; mv course term/essay1; osrtlp roster --dir term roster.csv");
    let (_server, term) = desk.serve("");
    let url = format!("{term}/essay1");
    for fields in [old.clone(), upload(&desk.tokens()["1"], "essay.txt")] {
        let answer = post(&desk, &url, &fields, 200);
        assert_eq!((&answer["submission"], &answer["student"]), (&1.into(), &"1".into()));
    }
    let own_token = "curl -sS -o page -w %{http_code} -H \"Authorization: Bearer $(cat term/essay1/admin.token)\"";
    assert_eq!(
        desk.ok(&format!("{own_token} {url}/admin/submissions.csv; {own_token} {term}/admin")),
        "200401"
    );
    desk.ok("osrtlp token --dir term --revoke 1");
    refused(&desk, &url, &old, 403, "token");
}

#[test]
fn revoking_the_last_token_does_not_open_the_assignment() {
    let desk = Desk::with_course(3600, SLOW, "");
    let (_server, url) = desk.serve("");
    desk.says(
        "osrtlp token --dir course Ada; osrtlp token --dir course --revoke Adda",
        1,
        "\"Ada\"",
    );
    desk.says(
        "osrtlp token --dir course --revoke Ada; osrtlp token --dir course --list",
        0,
        "(revoked)",
    );
    refused(&desk, &url, "-F author=Ada -F document=@essay.txt", 403, "token");
    desk.ok("osrtlp token --dir course --remove-named");
    post(&desk, &url, "-F author=Ada -F document=@essay.txt", 200);
}

#[test]
fn a_puzzle_names_its_server_and_the_term_finds_the_assignment() {
    let desk = Desk::with_term();
    let ((_server, url), tokens) = (desk.serve(""), desk.tokens());
    let solve = "osrtlp solve essay.txt --puzzle term/essay2/puzzle.pem --author 'emile borel' --allow-sleep";
    desk.says(&format!("{solve} --for 0s"), 0, "Not uploading");
    desk.says(&format!("{solve} --token {} --submit {url}", tokens["4"]), 0, "ON TIME");
    refused(&desk, &url, &upload(&tokens["4"], "essay.txt"), 404, "essay1/, essay2/");

    desk.ok(&format!("osrtlp publish --dir term --server {url}; echo More. >> essay.txt"));
    desk.says(&format!("{solve} --for 0s --no-submit"), 0, "Not uploading");
    desk.says(
        &format!("{solve} --token {}", tokens["4"]),
        0,
        &format!("Will upload to {url}/essay2/"),
    );
    desk.ok("osrtlp receipt essay.txt.receipt --puzzle term/essay2/puzzle.pem --document essay.txt
             openssl verify -CAfile term/essay2/ca.crt term/essay2/puzzle.pem");
}

#[test]
fn the_export_has_the_work_that_counts_once_for_each_student_or_group() {
    let desk = Desk::with_term();
    let ((_server, url), tokens) = (desk.serve(""), desk.tokens());
    desk.write("groups.csv", "Group;Name\nTeam A;Ada Lovelace\nTeam A;Emile Borel\n;Wei Zhang\n");
    desk.says("osrtlp group --dir term/essay1 'Team A' 1 'Emil Borel'", 1, "nearest names");
    desk.says(
        "osrtlp group --dir term/essay1 --from groups.csv",
        0,
        "Team A: Ada Lovelace (1); Émile Borel (4)",
    );
    for (id, text) in [("1", "Draft."), ("4", "Final."), ("2", "By two.")] {
        desk.write("essay.txt", text);
        post(&desk, &format!("{url}/essay1"), &upload(&tokens[id], "essay.txt"), 200);
    }
    desk.write("essay.txt", "By three.");
    desk.ok(&format!(
        "osrtlp solve essay.txt --puzzle term/essay1/puzzle.pem --author 'Wei Zhang' --allow-sleep \
         --submit {url}/essay1 --token {}",
        tokens["3"]
    ));
    desk.says("osrtlp export --dir term --out all.zip", 1, "name one assignment");
    desk.says("osrtlp export --dir term/essay1 --out all.zip", 0, "4 on time");
    let admin = "curl -fsS -H \"Authorization: Bearer $(cat term/admin.token)\"";
    desk.ok(&format!("{admin} -o web.zip {url}/essay1/admin/submissions.zip"));
    desk.ok("unzip -q all.zip -d out; unzip -q web.zip -d web; diff -r out web");
    assert_eq!(desk.ok("cat out/*/essay.txt"), "Final.By two.By three.");
    desk.ok("osrtlp verify 'out/Wei Zhang (3)/essay.txt' --dir term/essay1");
    assert_eq!(
        desk.read("out/submissions.csv")
            .matches("\"Team A\",\"on_time\",2,\"Team A/essay.txt\"")
            .count(),
        2
    );

    desk.ok("osrtlp group --dir term/essay1 'Team A' --dissolve; osrtlp export --dir term/essay1 --out all.zip");
    assert_eq!(desk.ok("unzip -p all.zip 'Ada*'"), "Draft.");
}

#[test]
fn only_the_files_of_the_downloads_folder_are_offered() {
    let desk = Desk::with_term();
    desk.says(
        "osrtlp serve --dir term --listen 127.0.0.1:0 --downloads term/essay1",
        1,
        "anyone could download",
    );
    desk.write("programs/osrtlp.exe", "MZ");
    desk.write("programs/.hidden", "");
    let (_server, url) = desk.serve("--downloads programs");
    for (name, status) in [("osrtlp.exe", "200"), (".hidden", "404"), ("..%2Froster.csv", "404")] {
        assert_eq!(
            desk.ok(&format!("curl -sS -o page -w %{{http_code}} {url}/downloads/{name}")),
            status
        );
    }
}

#[test]
fn what_root_adds_to_a_term_belongs_to_its_owner() {
    let desk = Desk::new();
    let init = format!("osrtlp init --name A --rate 1 --deadline {} --dir", in_seconds(60));
    desk.write("roster.csv", ROSTER);
    // Only root can give files away. For anyone else, everything has one owner anyway.
    desk.ok(&format!(
        "{init} term/first; chown -R 61234 term || :
         osrtlp roster --dir term roster.csv; {init} term/second --ca term/first
         osrtlp extend --dir term/second --max-late 1h; osrtlp publish --dir term --server http://a"
    ));
    assert_eq!(desk.ok("find term -printf '%U\\n' | sort -u | wc -l").trim(), "1");
}
