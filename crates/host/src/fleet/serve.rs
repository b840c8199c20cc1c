//! `clld cert serve`.

use std::{
    path::Path,
    thread,
    time::{Duration, Instant, SystemTime},
};

use cll_ca::{Refusal, Registrar};
use cll_fleet::{Issuer, Parcel, Wire};
use cll_linux::{
    Link, Netlink,
    confine::{self, Capability},
};
use cll_pki::{Certificate, Mac};
use tracing::{info, warn};

use super::{local_parcel, wire::LinkWire};
use crate::{
    control::{client, request::Change, status::Status},
    error::{Error, fail},
    folder::{
        config::Config,
        paths::{CONFIG, Paths},
    },
    network::interface,
};

const TICK: Duration = Duration::from_millis(500);
/// While nothing changes, the daemon is asked for its interface this often.
const STATUS_INTERVAL: Duration = Duration::from_secs(5);

/// Serves joining and renewal on the interface of the daemon for `paths`, and has that daemon pass
/// on the revocations and the policy of the CA in `ca_folder`. It returns only with an error.
///
/// It confines the process, which must have only one thread so far.
pub fn serve_issuer(paths: &Paths, ca_folder: &Path, registrar: Registrar) -> Result<(), Error> {
    let config = Config::load(&paths.config.join(CONFIG))?;
    let own = Certificate::load(&paths.certificate())?;
    paths.make_folders()?; // Landlock can name only a folder that exists
    confine::seal_process()?;
    confine::limit_files(&[], &[ca_folder.to_owned(), paths.runtime.clone()])?;
    confine::keep_only(&[Capability::NetRaw, Capability::ReadAnyFile, Capability::WriteAnyFile])?;

    let mut issuer = Issuer::new(registrar, &config.protocol.lan).map_err(Error::new)?;
    let renews = config.auto_renew != Some(false);
    let mut host =
        OwnHost { paths, own, renews, seen: None, status: None, parcel: Parcel::default() };
    let (mut port, mut complaint) = (Port::default(), None);
    loop {
        let ticked = issuer.tick(Instant::now()).map_err(Error::new);
        let followed = ticked.and(host.follow(&mut issuer));
        let opened =
            host.status.as_ref().map_or(Ok(()), |(_, status)| port.open(&status.interface));
        let failure = followed.and(opened).err().map(|error| error.to_string());
        if failure != complaint {
            failure.iter().for_each(|failure| warn!("{failure}"));
            complaint = failure;
        }
        port.serve(&mut issuer, Instant::now() + TICK);
    }
}

/// The socket on the raw interface, which may come and go.
#[derive(Default)]
struct Port(Option<(Link, LinkWire)>);

impl Port {
    fn open(&mut self, name: &str) -> Result<(), Error> {
        let link = interface::find_link(&mut Netlink::open()?, name)?;
        if link.is_up && self.0.as_ref().is_none_or(|(open, _)| open.index != link.index) {
            self.0 = Some((link.clone(), LinkWire::open(&link)?));
            info!("the issuer is serving on {name}");
        }
        Ok(())
    }

    fn serve(&mut self, issuer: &mut Issuer, until: Instant) {
        while let Some(left) = until.checked_duration_since(Instant::now()) {
            let Some((link, wire)) = &mut self.0 else { return thread::sleep(left) };
            let Ok(frame) = wire.receive(left) else {
                self.0 = None;
                continue;
            };
            let own = Mac(link.mac.unwrap_or_default());
            if let Some(answer) = frame.and_then(|frame| issuer.handle(Instant::now(), own, &frame))
            {
                let _ = wire.send(&answer); // the host asks again
            }
        }
    }
}

/// The daemon beside the issuer.
struct OwnHost<'a> {
    paths: &'a Paths,
    own: Certificate,
    renews: bool,
    /// The numbers of the lists and of the policy that the daemon has taken.
    seen: Option<Vec<u64>>,
    status: Option<(Instant, Status)>,
    parcel: Parcel,
}

impl OwnHost<'_> {
    fn follow(&mut self, issuer: &mut Issuer) -> Result<(), Error> {
        if self.status.as_ref().is_none_or(|(at, _)| at.elapsed() >= STATUS_INTERVAL) {
            self.status = Some((Instant::now(), client::status(self.paths)?));
        }
        let (key, registrar) = (self.own.public_key(), issuer.registrar());
        let lists = registrar.trust().lists().iter().map(|list| list.number());
        let numbers: Vec<_> =
            lists.chain(registrar.policy().map(|policy| policy.number())).collect();
        let recorded = registrar.certificate_of(key).map_err(Error::new)?.filter(|_| self.renews);
        let is_due = recorded.as_ref().is_some_and(|own| SystemTime::now() >= own.renewal_time());
        if !is_due && self.seen.as_ref() == Some(&numbers) {
            return Ok(());
        }
        if self.renews && recorded.is_none() && self.seen.is_none() {
            warn!("this host is not renewed until `clld cert import` has recorded its host.crt");
        }

        // At the start a renewal may be recorded that the daemon never got.
        let policy = self.status.as_ref().and_then(|(_, status)| status.policy);
        let is_missed =
            self.seen.is_none() && recorded.as_ref().is_some_and(|own| *own != self.own);
        let renewal = issuer.own_parcel(key, policy, is_due || is_missed);
        let (mut parcel, refusal) = match renewal {
            Ok(parcel) => (parcel, None),
            Err(refusal) => {
                (issuer.own_parcel(key, policy, false).map_err(Error::new)?, Some(refusal))
            }
        };
        if parcel.certificates.is_empty() {
            parcel.certificates.clone_from(&self.parcel.certificates);
            parcel.dhcp_secret.clone_from(&self.parcel.dhcp_secret);
        }
        if parcel != self.parcel || self.seen.is_none() {
            (self.parcel, self.seen) = (parcel, None);
            local_parcel::write(self.paths, &self.parcel)?;
            client::change(self.paths, Change::Refresh)?;
            let status = client::status(self.paths)?;
            if recorded.is_some() {
                let _ = issuer.registrar().check_in(key, status.policy); // only for `cert list`
            }
            self.status = Some((Instant::now(), status));
        }
        self.seen = Some(numbers);
        match refusal {
            None | Some(Refusal::Busy) => Ok(()),
            Some(refusal) => fail!("this host is not renewed: {refusal}"),
        }
    }
}
