//! `clld cert`.

mod cli;
mod fleet;
mod inspect;
mod issue;
mod records;
mod verify;

use std::{
    io::{self, IsTerminal, Write},
    time::SystemTime,
};

use cll_ca::{Ca, Selection};
use cll_pki::{Certificate, files, rfc3339};
use cll_support::print;

use self::cli::CaFolder;
pub(crate) use self::{cli::Cert, fleet::join};
use crate::Result;

pub(crate) fn run(command: Cert) -> Result {
    match command {
        Cert::Ca { dir, name, valid_for, key_type } => {
            let ca = cll_ca::create_ca(&dir, &name, key_type, valid_for)?;
            let (dir, end) = (dir.display(), rfc3339(ca.not_after()));
            print(format!(
                "Made the CA {name:?} in {dir}, valid until {end}. Keep its ca.key secret."
            ))
        }
        Cert::Intermediate { ca, dir, name, valid_for, policy } => {
            let (mut ca, start) = (ca.open()?, SystemTime::now());
            policy.then(|| ca.check_is_root()).transpose()?;
            let made = ca.create_intermediate(&dir, &name, valid_for)?;
            policy.then(|| ca.delegate_policy(&dir, &name, valid_for)).transpose()?;
            warn(ca.warnings());
            print(format!(
                "Made the intermediate {}. Keep its ca.key secret. Hosts that exist already need \
                 the root's next `clld cert policy`, or its ca.crt and `clld reload`.",
                issue::summary(&made, &dir, start, valid_for)
            ))
        }
        Cert::Serve(request) => fleet::serve(&request),
        Cert::Invite(request) => fleet::invite(request),
        Cert::Policy { file, ca } => fleet::policy(&ca, &file),
        Cert::Issue(request) => issue::issue(request),
        Cert::Keygen { out, key_type } => {
            let fingerprint = hex::encode(cll_ca::create_key(&out, key_type)?.fingerprint());
            print(format!(
                "Wrote host.key and host.pub to {}. The key's SHA-256 is {fingerprint}.",
                out.display()
            ))
        }
        Cert::Renew { folders, ca, previous_ca, valid_for } => {
            issue::renew(ca.open()?, &folders, &previous_ca, valid_for)
        }
        Cert::Revoke { paths, name, all, key, ca } => {
            let mut selection = Selection::default();
            selection.all_macs = all;
            (selection.paths, selection.names, selection.keys) = (paths, name, key);
            revoke(&ca, &selection)
        }
        Cert::List { ca, json } => records::list(&ca, json),
        Cert::Import { paths, ca } => records::import(&ca, &paths),
        Cert::RotateDhcp { ca, finish } => rotate_dhcp(&ca, finish),
        Cert::Inspect { file, json } => inspect::run(&file, json),
        Cert::Verify { file, ca, json } => verify::run(&file, ca.as_deref(), json),
    }
}

impl CaFolder {
    fn open(&self) -> Result<Ca> {
        Ok(Ca::open_with_password(&self.folder, || match &self.password_file {
            Some(file) => {
                let text = files::read_text(file).map_err(io::Error::other)?;
                Ok(text.split(['\r', '\n']).next().unwrap_or_default().to_owned())
            }
            None if io::stdin().is_terminal() => rpassword::prompt_password(format!(
                "Password of {}/ca.key: ",
                self.folder.display()
            )),
            None => Err(io::Error::other("there is no terminal to ask at; give --password-file")),
        })?)
    }
}

fn revoke(ca: &CaFolder, selection: &Selection) -> Result {
    let done = ca.open()?.revoke(selection)?;
    for certificate in &done.added {
        print(format!("Revoked the {}.", key_of(certificate)))?;
    }
    for certificate in &done.known {
        print(format!("The {} was revoked already.", key_of(certificate)))?;
    }
    print(format!(
        "{} is list number {}, and revokes {} in all. Unless an issuer has this folder, copy it to \
         any host's folder and run `clld reload` there; that host passes it on.",
        done.file.display(),
        done.list.number(),
        done.list.len()
    ))?;
    let all = || done.added.iter().chain(&done.known);
    if all().any(Certificate::is_authority) {
        print(
            "Every host that the intermediate certified is cut off too. Hosts of the first \
             release go on trusting it until you remove it from their ca.crt.",
        )?;
    }
    if all().any(|certificate| certificate.pool().is_some()) {
        print(format!(
            "A DHCP server holds the master key, which must be replaced too: run \
             `clld cert rotate-dhcp --ca {}`, which tells the next steps.",
            ca.folder.display()
        ))?;
    }
    Ok(())
}

fn rotate_dhcp(ca: &CaFolder, finish: bool) -> Result {
    let (mut ca, folder) = (ca.open()?, ca.folder.display());
    print(if finish {
        format!(
            "Older DHCP master keys forgotten: {}. Copy {folder}/dhcp.secret over each DHCP \
             server's, and run `clld reload` there.",
            ca.retire_master_keys()?
        )
    } else {
        format!(
            "Made the DHCP master key {}. Run `clld cert renew` for the DHCP servers and then \
             their clients, and last `clld cert rotate-dhcp --ca {folder} --finish`.",
            hex::encode(ca.add_master_key()?)
        )
    })
}

fn key_of(certificate: &Certificate) -> String {
    let kind = if certificate.pool().is_some() { "lease key" } else { "key" };
    let whose = if certificate.is_authority() { "the intermediate " } else { "" };
    format!("{kind} of {whose}{:?}", certificate.name())
}

fn warn(warnings: &[String]) {
    for warning in warnings {
        let _ = writeln!(io::stderr(), "clld: warning: {warning}");
    }
}

/// For a command that does what it can, and then names the rest.
fn fail_if_any(errors: &[cll_ca::Error], what: &str) -> Result {
    match errors {
        [] => Ok(()),
        [error] => Err(error.to_string().into()),
        _ => {
            let lines: String = errors.iter().map(|error| format!("\n  {error}")).collect();
            Err(format!("there are {} {what}:{lines}", errors.len()).into())
        }
    }
}
