//! CAs that OpenSSL made.

use crate::{ALICE, LAPTOP, SERVER, Shell, clld_at};

const ED25519: &str = "-newkey ed25519";
const P256: &str = "-newkey ec -pkeyopt ec_paramgen_curve:P-256";
const P384: &str = "-newkey ec -pkeyopt ec_paramgen_curve:P-384";
const UPN: &str = "otherName:1.3.6.1.4.1.311.20.2.3;UTF8:@lab.example";

/// `root.crt`, and an intermediate in the folder `ca`. Each gets these options of `openssl req`.
fn chain(root: &str, intermediate: &str) -> Shell {
    let shell = Shell::new();
    shell.ok(&format!(
        "mkdir ca; openssl req -x509 -nodes -subj /CN=root -keyout root.key -out root.crt {root}
         openssl req -x509 -nodes -subj /CN=branch -keyout ca/ca.key -out branch.crt \
             -CA root.crt -CAkey root.key {intermediate}
         cat branch.crt root.crt > ca/ca.crt"
    ));
    shell
}

fn issue() -> String {
    format!("clld cert issue --ca ca {ALICE} --out alice")
}

#[test]
fn chains_that_openssl_accepts_issue_and_revoke() {
    let extension = |text: &str| format!("{ED25519} -addext '{text}'");
    let pss = "-sigopt rsa_padding_mode:pss -sigopt rsa_pss_saltlen:digest";
    for (root, intermediate) in [
        ("-newkey rsa:2048", format!("{P256} -sha384")),
        ("-newkey rsa:2048", format!("{P256} -sha512")),
        ("-newkey rsa:2048", format!("{P256} -sha512 {pss}")),
        (P384, format!("{P384} -sha384")),
        (P384, format!("{P256} -sha256")),
        (P256, format!("{ED25519} -sha384")),
        ("-newkey ed25519 -subj /C=DE/O=Lab", format!("{ED25519} -subj /O=Lab/OU=Network")),
        (&extension(&format!("nameConstraints=critical,excluded;{UPN}")), ED25519.into()),
        (ED25519, extension(&format!("nameConstraints=critical,permitted;{UPN}"))),
        (ED25519, extension("extendedKeyUsage=serverAuth,anyExtendedKeyUsage")),
        (ED25519, extension("certificatePolicies=critical,2.5.29.32.0")),
    ] {
        chain(root, &intermediate).ok(&format!(
            "# {root}; {intermediate}
             {}; clld cert verify alice/host.crt; clld cert revoke --ca ca --name alice
             openssl verify -CAfile root.crt -untrusted branch.crt alice/host.crt
             openssl crl -in ca/revoked.crl -CAfile branch.crt -noout 2>&1 | grep 'verify OK'",
            issue()
        ));
    }
}

#[test]
fn a_root_of_x509_version_1_is_a_ca() {
    Shell::new().ok(&format!(
        "mkdir ca; openssl req -new {ED25519} -nodes -subj /CN=old -keyout ca/ca.key |
             openssl x509 -req -key ca/ca.key -out ca/ca.crt
         {}; openssl verify -CAfile ca/ca.crt alice/host.crt",
        issue()
    ));
}

#[test]
fn what_an_intermediate_may_not_do_is_refused_with_the_reason() {
    let outside = format!("nameConstraints=permitted;{UPN},permitted;IP:10.0.0.0/255.0.0.0");
    for (extension, reason) in [
        ("keyUsage=digitalSignature,cRLSign", "\"branch\" lacks the key usage keyCertSign"),
        ("extendedKeyUsage=serverAuth", "does not grant the host role"),
        ("1.2.3.4=critical,DER:0500", "critical extension that is not supported"),
        (&outside, "may not certify"),
        ("nameConstraints=permitted;otherName:1.3.6.1.5.5.7.8.12;OCT:abcdef", "may not certify"),
    ] {
        chain(ED25519, &format!("{ED25519} -addext '{extension}'")).refuses(&issue(), reason);
    }
    chain(&format!("{ED25519} -addext '{outside}'"), ED25519).refuses(&issue(), "may not certify");
    chain(P384, &format!("{P256} -sha512"))
        .refuses(&issue(), "the signature algorithm on \"branch\" is not supported");

    let shell = chain(ED25519, &format!("{ED25519} -addext keyUsage=keyCertSign"));
    shell.ok(&issue());
    shell.refuses("clld cert revoke --ca ca alice", "\"branch\" lacks the key usage cRLSign");
}

#[test]
fn an_intermediate_with_a_changed_signature_or_past_its_end_vouches_for_nobody() {
    let shell = chain(ED25519, &format!("{ED25519} -days 2"));
    shell.ok(&format!(
        "openssl req -x509 {ED25519} -nodes -subj /CN=root -keyout other.key | cat branch.crt - > namesake.crt
         cp ca/ca.crt short.crt
         openssl req -x509 -key ca/ca.key -subj /CN=branch -CA root.crt -CAkey root.key | cat - root.crt > ca/ca.crt
         {}; clld cert verify --ca short.crt alice/host.crt",
        issue()
    ));
    shell.refuses("clld cert verify --ca namesake.crt alice/host.crt", "no trusted CA signed");
    let later = format!("{} cert verify", clld_at("+3d"));
    shell.refuses(&format!("{later} --ca short.crt alice/host.crt"), "\"branch\" has expired");
    shell.ok(&format!("cat short.crt ca/ca.crt > both.crt; {later} --ca both.crt alice/host.crt"));
}

#[test]
fn a_host_cannot_have_a_key_that_only_a_ca_may() {
    let shell = chain(ED25519, P384);
    shell.ok("openssl pkey -in ca/ca.key -pubout > key");
    shell.refuses(&format!("{} --public-key key", issue()), "only a CA may also use P-384");
}

#[test]
fn a_key_is_read_in_every_form_that_openssl_writes() {
    let password = "-passout file:password";
    for key_type in [P256, P384, "-newkey rsa:2048"] {
        let shell = chain(ED25519, key_type);
        shell.ok("cp ca/ca.key plain.key; echo 'cörrect horse' > password; echo horse > wrong");
        let rewrite = |form: &str| {
            shell.ok(&format!("rm -rf alice; openssl {form} -in plain.key -out ca/ca.key"))
        };
        rewrite("pkey -traditional");
        shell.ok(&issue());
        // step writes the fourth form by default, and `openssl req` the second.
        for form in [
            "pkey -aes256",
            "pkcs8 -topk8 -v2 des3",
            "pkcs8 -topk8 -v2 aes128 -v2prf hmacWithSHA1",
            "pkey -traditional -aes256",
            "pkey -traditional -aes128",
            "pkey -traditional -des3",
        ] {
            rewrite(&format!("{form} {password}"));
            shell.refuses(&format!("{} --password-file wrong", issue()), "the password is wrong");
            shell.ok(&format!("{} --password-file password", issue()));
        }
    }
}

#[test]
fn a_password_is_asked_for_at_a_terminal_and_not_needed_for_the_records() {
    let shell = chain(ED25519, ED25519);
    shell.ok("openssl pkcs8 -topk8 -scrypt -in ca/ca.key -passout pass:secret -out key; mv key ca/ca.key");
    shell.refuses(&issue(), "give --password-file");
    let command = issue().replacen("clld", env!("CARGO_BIN_EXE_clld"), 1);
    // The password is typed again and again, since turning the echo off may discard input.
    let said = shell.ok(&format!(
        "for n in $(seq 600); do echo secret; sleep 0.1; done | script -qec '{command}' /dev/null"
    ));
    assert!(said.contains("Password of ca/ca.key"), "{said}");
    assert_eq!(shell.states("ca"), ["alice expiring"]); // OpenSSL's CAs last 30 days
    shell.ok("printf '\\357\\273\\277secret\\r\\n' > notepad.txt
        clld cert renew --ca ca --password-file notepad.txt alice");
}

#[test]
fn an_rsa_root_serves_dhcp_through_an_intermediate() {
    let shell = chain("-newkey rsa:2048", "-newkey rsa:2048");
    shell.refuses(&format!("clld cert issue --ca ca {LAPTOP} --out laptop"), "cert intermediate");
    // The manual's way for a root that is kept elsewhere.
    shell.ok(&format!(
        "mkdir lan; openssl req -new {ED25519} -nodes -subj /CN=LAN -keyout lan/ca.key -out lan.csr
         printf 'basicConstraints=critical,CA:true,pathlen:0\\nkeyUsage=critical,keyCertSign,cRLSign\\n' > lan.ext
         openssl x509 -req -in lan.csr -CA root.crt -CAkey root.key -days 1825 -extfile lan.ext | cat - root.crt > lan/ca.crt
         clld cert intermediate --ca ca --dir ours --name LAN
         for ca in lan ours; do
             clld cert issue --ca $ca {LAPTOP} --out $ca/laptop; clld cert issue --ca $ca {SERVER} --out $ca/server
             openssl verify -CAfile root.crt -untrusted $ca/ca.crt $ca/laptop/host.crt $ca/server/dhcp.crt
         done"
    ));
}
