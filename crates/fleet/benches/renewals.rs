//! Ten thousand hosts renew with one issuer, through TLS and the records on the disk.

use std::{
    fs, io, thread,
    time::{Duration, Instant},
};

use cll_ca::{Ca, Host, Registrar, Trust};
use cll_fleet::{Anchor, Ask, Client, Issuer, Wire};
use cll_linux::thread_cpu_time;
use cll_pki::{Certificate, KeyType, Mac, PrivateKey};

const HOSTS: u16 = 10_000;
const DAY: Duration = Duration::from_secs(86_400);

/// A wire that leads straight to the issuer, and counts the issuer's CPU time.
struct Direct<'a> {
    issuer: &'a mut Issuer,
    now: Instant,
    cpu: &'a mut Duration,
    answer: Option<Vec<u8>>,
}

impl Wire for Direct<'_> {
    fn send(&mut self, frame: &[u8]) -> io::Result<()> {
        let start = thread_cpu_time();
        self.answer = self.issuer.handle(self.now, Mac([2, 1, 0, 0, 0, 0]), frame);
        *self.cpu += thread_cpu_time() - start;
        Ok(())
    }

    fn receive(&mut self, _: Duration) -> io::Result<Option<Vec<u8>>> {
        Ok(self.answer.take())
    }
}

fn main() {
    let scratch = tempfile::tempdir().unwrap();
    let (folder, out) = (scratch.path().join("ca"), scratch.path().join("host"));
    cll_ca::create_ca(&folder, "campus", KeyType::Ed25519, 365 * DAY).unwrap();
    let mut ca = Ca::open(&folder).unwrap();
    let enrol = |n: u16| {
        let ([high, low], key) = (n.to_be_bytes(), PrivateKey::generate(KeyType::Ed25519).unwrap());
        let mut host = Host::new(&format!("host{n}"), Mac([2, 0, 0, 0, high, low]), Vec::new());
        (host.is_dhcp_client, host.valid_for) = (true, Duration::from_secs(1));
        host.public_key = Some(key.public_key().clone());
        ca.issue(&host, &out).unwrap();
        fs::remove_dir_all(&out).unwrap();
        (host.mac, key)
    };
    let hosts: Vec<_> = (0..HOSTS).map(enrol).collect();
    thread::sleep(Duration::from_secs(1));

    let anchor = Anchor::Bundle(Trust::load(&folder).unwrap().bundle().clone(), Vec::new());
    let mut issuer = Issuer::new(Registrar::new(ca, 30 * DAY, DAY).unwrap(), "").unwrap();
    let (start, mut cpu) = (Instant::now(), Duration::ZERO);
    for (index, (mac, key)) in (0..).zip(&hosts) {
        // The issuer's clock runs so that its limit on handshakes is not what is measured.
        let now = start + Duration::from_millis(5) * index;
        let wire = Direct { issuer: &mut issuer, now, cpu: &mut cpu, answer: None };
        let mut client = Client { wire, mac: *mac, key, anchor: &anchor };
        let parcel = client.ask(&Ask::Renew { policy: None }).unwrap();
        assert_eq!(
            Certificate::all_from_pem(&parcel.certificates).unwrap()[0].lifetime(),
            30 * DAY
        );
    }
    let status = fs::read_to_string("/proc/self/status").unwrap();
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap().trim();
    println!(
        "{HOSTS} renewals: {:.1} s of the issuer's CPU, {:.1} s in all; at most {peak}, hosts included",
        cpu.as_secs_f64(),
        start.elapsed().as_secs_f64(),
    );
}
