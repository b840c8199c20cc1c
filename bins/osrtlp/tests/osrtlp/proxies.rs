//! Real proxies between the solver and the server: nginx in front of it, and tinyproxy on the way.

use std::net::TcpStream;

use super::*;

const MANUAL: &str = include_str!("../../../../docs/osrtlp-instructors.md");

/// Writes `root.crt`, and `site.crt` with `site.key` for the host of `address`.
fn certify(desk: &Desk, address: &str) {
    let request = "openssl req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256";
    desk.ok(&format!(
        "{request} -subj /CN=root -keyout root.key -out root.crt
         {request} -subj /CN=site -CA root.crt -CAkey root.key -addext basicConstraints=CA:FALSE \
             -addext subjectAltName=IP:{} -keyout site.key -out site.crt",
        address.split(':').next().unwrap()
    ));
}

/// Runs nginx with the manual's snippet, after `edit`. Returns the address of the sub-path.
pub(crate) fn nginx(
    desk: &Desk,
    server: &str,
    edit: impl Fn(String) -> String,
) -> (Process, String) {
    let (address, folder) = (vacant_address(), desk.path("").display().to_string());
    certify(desk, &address);
    let snippet = MANUAL.split("```nginx\n").nth(1).unwrap().split("```").next().unwrap();
    let snippet = (snippet.replace("listen 443", &format!("listen {address}")))
        .replace("/etc/ssl/example.edu/", &folder)
        .replace("http://127.0.0.1:8080", server);
    let kinds = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"];
    let scratch = kinds.map(|kind| format!("{kind}_temp_path {folder}{kind};")).concat();
    // One process, so that killing it leaves no worker behind.
    let main =
        format!("daemon off; master_process off; user root; pid {folder}nginx.pid; events {{}}");
    desk.write(
        "nginx.conf",
        format!("{main} http {{ access_log off; {scratch} {} }}", edit(snippet)),
    );
    let nginx = desk.start(&format!("nginx -e stderr -c {folder}nginx.conf"));
    wait_for("nginx", || TcpStream::connect(&address).ok());
    (nginx, format!("https://{address}/submit"))
}

#[test]
fn a_refusal_by_nginx_is_named_as_such() {
    let desk = Desk::with_course(3600, SLOW, "");
    let (server, direct) = desk.serve("");
    let (_nginx, url) = nginx(&desk, &direct, |snippet| snippet.replace("101m", "10k"));
    desk.write("essay.txt", vec![b'x'; 20_000]);
    let solve =
        |url: &str| desk.start(&format!("env SSL_CERT_FILE=root.crt {SOLVE} --submit {url}"));
    solve(&url).line_after("a proxy in front of the server refuses an upload of this size");
    solve(&url.replace("/submit", "/other")).line_after("check the address");

    let browser = browser::Browser::new(&desk);
    browser.open(&url);
    browser.enter("[name=author]", "Ada");
    browser.choose("[name=document]", "essay.txt");
    browser.press("button");
    browser.shows("A proxy in front of the server refuses a file of this size");
    drop(server);
    solve(&url).line_after("the server is down, says the proxy in front of it");
}

#[test]
fn the_proxy_variables_work_as_they_do_for_curl() {
    let (desk, secure, proxy) =
        (Desk::with_course(3600, SLOW, ""), vacant_address(), vacant_address());
    certify(&desk, &secure);
    desk.ok("cp -r course copy");
    let plain = desk.start("osrtlp serve --dir copy --listen 127.0.0.1:0");
    let plain_url = plain.line_after("Upload page: ");
    let (_server, secure_url) = desk.serve_at(&secure, "--tls-cert site.crt --tls-key site.key");
    let ((host, port), tls_port) =
        (proxy.split_once(':').unwrap(), secure.split_once(':').unwrap().1);
    desk.write(
        "proxy.conf",
        format!("Listen {host}\nPort {port}\nConnectPort {tls_port}\nLogFile \"proxy.log\"\n"),
    );
    let _proxy = desk.start("tinyproxy -d -c proxy.conf");
    wait_for("the proxy", || TcpStream::connect(&proxy).ok());

    let dead = vacant_address();
    let proxied = || desk.read("proxy.log").matches("Request (").count();
    for (variables, url, is_proxied) in [
        (format!("http_proxy=http://{proxy}"), &plain_url, true),
        (format!("https_proxy={proxy} all_proxy=socks://{dead}/"), &secure_url, true),
        (format!("https_proxy=http://{dead} no_proxy=127.0.0.0/8"), &secure_url, false),
        (format!("http_proxy=http://{dead}"), &secure_url, false),
    ] {
        let before = proxied();
        desk.ok(&format!("SSL_CERT_FILE=root.crt {variables} {SOLVE} --for 90s --submit {url}"));
        assert_eq!(proxied() > before, is_proxied, "{variables}");
    }
}
