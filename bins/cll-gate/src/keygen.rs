//! `cll-gate keygen`.

use cll_gate::keys::{self, CLIENT_KEY_FILE, CLIENT_PUBLIC_FILE, SECRET_FILE};
use serde_json::json;

use crate::{Result, cli::Keygen};

pub(crate) fn run(flags: &Keygen) -> Result {
    let path = |name| flags.out.join(name).display().to_string();
    let (text, json) = if flags.secret {
        keys::create_secret(&flags.out)?;
        let secret = path(SECRET_FILE);
        let text = format!("Wrote {secret}. Give it to every replica: cll-gate serve --secret");
        (text, json!({ "secret": secret }))
    } else {
        let id = keys::create_client(&flags.out, flags.bits)?.verifying_key().id().to_string();
        let (private, public) = (path(CLIENT_KEY_FILE), path(CLIENT_PUBLIC_FILE));
        let text = format!(
            "Made the key {id}\n  for the client:  cll-gate connect --key {private}\n  \
             for the gate:    cll-gate serve --clients {public}"
        );
        (text, json!({ "id": id, "private_key": private, "public_key": public }))
    };
    cll_support::print(if flags.json { json.to_string() } else { text })
}
