//! The systemd side: the daemon's unit, the udev rule, and the timer behind `--confirm-within`.

use std::{
    env,
    fs::{DirBuilder, File},
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
    time::Duration,
};

use super::plan::{Interface, Step, header};
use crate::{
    Error, Paths,
    error::{InFile, fail},
};

const UNITS: &str = "/etc/systemd/system";
/// Not the daemon's folders: the record holds commands, so the daemon must not be able to write it.
const RECORDS: &str = "/var/lib/clld-setup";
const RUNTIME: &str = "/run/clld-setup";

/// One daemon under systemd. Each file that is written for it is named after its unit or its TAP.
#[derive(Debug)]
pub(super) struct Service {
    pub(super) unit: String,
    /// The path of `clld`.
    pub(super) program: String,
}

impl Service {
    /// The service that reads these folders, if there is one.
    pub(super) fn of(paths: &Paths) -> Option<Self> {
        let program = env::current_exe().map_or("clld".into(), |path| path.display().to_string());
        let unit = match paths.instance() {
            Some(name) => format!("clld@{name}"),
            None => (paths.config == Paths::system().config).then(|| "clld".to_owned())?,
        };
        Some(Self { unit, program })
    }

    /// Begins the names of other units and files. With an `@` those would be instances of a template.
    pub(super) fn stem(&self) -> String {
        self.unit.replacen('@', "-", 1)
    }

    /// What tells a command of this service's folder.
    fn folder_option(&self) -> Option<String> {
        self.unit.strip_prefix("clld@").map(|name| format!("--dir=/etc/clld/{name}"))
    }

    /// The command line of `clld` with these `arguments`, for a unit.
    fn command(&self, arguments: &str) -> String {
        let words =
            [self.program.clone(), arguments.to_owned()].into_iter().chain(self.folder_option());
        words.collect::<Vec<_>>().join(" ")
    }

    pub(super) fn required(paths: &Paths) -> Result<Self, Error> {
        let Some(service) = Self::of(paths) else {
            fail!(
                "no service reads {}; move its files to /etc/clld, or to /etc/clld/NAME",
                paths.config.display()
            );
        };
        if cll_linux::process::user() != 0 {
            fail!("setup reads and changes the system's files; run it as root");
        }
        if !Path::new("/run/systemd/system").is_dir() {
            fail!("this host does not run systemd; have its own init start `clld run`");
        }
        Ok(service)
    }

    pub(super) fn record_path(&self) -> PathBuf {
        format!("{RECORDS}/{}.json", self.unit).into()
    }

    /// Makes the folder, and returns the path of this service's file of that `kind` in it.
    pub(super) fn runtime_path(&self, kind: &str) -> Result<PathBuf, Error> {
        let folder = Path::new(RUNTIME);
        DirBuilder::new().recursive(true).mode(0o700).create(folder).in_file(folder)?;
        Ok(folder.join(format!("{}.{kind}", self.unit)))
    }

    /// Waits until no other process changes this service's network, and keeps them out.
    pub(super) fn lock(&self) -> Result<File, Error> {
        let path = self.runtime_path("lock")?;
        let file = File::create(&path).in_file(&path)?;
        file.lock().in_file(&path)?;
        Ok(file)
    }

    /// The command that runs `clld` in a unit of its own, which outlives the user's session.
    pub(super) fn detached(&self, properties: &[&str], arguments: &[String]) -> Vec<String> {
        // A DHCP client that ifup starts has to outlive that unit too.
        let properties = ["KillMode=process"].iter().chain(properties);
        let mut command = ["systemd-run", "--quiet", "--collect"].map(String::from).to_vec();
        command.extend(properties.map(|property| format!("--property={property}")));
        command.push(self.program.clone());
        command.extend_from_slice(arguments);
        command.extend(self.folder_option());
        command
    }

    fn drop_in_path(&self) -> String {
        format!("{UNITS}/{}.service.d/50-setup.conf", self.unit)
    }

    fn rule_path(&self) -> String {
        format!("/etc/udev/rules.d/90-{}.rules", self.stem())
    }

    /// Names the interface and its `bridge`, enables the daemon, and has udev close the interface when
    /// it appears.
    pub(super) fn install(&self, interface: &Interface, bridge: Option<&str>) -> Vec<Step> {
        let (program, Interface { name, mac, .. }) = (&self.program, interface);
        let bridge = bridge.map(|bridge| format!(" --bridge={bridge}")).unwrap_or_default();
        let stacked = if interface.is_stacked { " --stacked" } else { "" };
        let drop_in = format!(
            "{}[Service]\nExecStart=\nExecStart={}\n",
            header("The interface to protect."),
            self.command(&format!("run --interface {name}{stacked}{bridge}"))
        );
        // Network managers leave an interface alone until udev has finished with it.
        let mut rule = header("Closes the adapter before any program can set it up.");
        let by_mac = format!(r#"ATTR{{address}}=="{mac}", ENV{{DEVTYPE}}!="bridge|bond|vlan""#);
        let mut matches = Vec::from_iter((!interface.is_stacked).then_some(by_mac));
        if !interface.is_mac_permanent {
            matches
                .extend([format!(r#"NAME=="{name}""#), format!(r#"NAME=="", KERNEL=="{name}""#)]);
        }
        for condition in matches {
            rule += &format!(
                "ACTION==\"add\", SUBSYSTEM==\"net\", {condition}, TEST!=\"tun_flags\", \
                 RUN+=\"{program} guard $name\"\n"
            );
        }
        vec![
            Step::write(self.drop_in_path(), 0o644, drop_in),
            Step::write(self.rule_path(), 0o644, rule),
            Step::run(&["udevadm", "control", "--reload"]),
            Step::run(&["systemctl", "enable", &self.unit]),
        ]
    }

    pub(super) fn start(&self) -> Step {
        Step::run(&["systemctl", "restart", &self.unit])
    }

    pub(super) fn uninstall(&self, interface: &Interface) -> Vec<Step> {
        vec![
            Step::remove(self.rule_path()),
            Step::attempt(&["udevadm", "control", "--reload"]),
            Step::remove(self.drop_in_path()),
            Step::attempt(&["systemctl", "disable", "--now", &self.unit]),
            Step::Open { interface: interface.name.clone(), mac: interface.mac.0 },
        ]
    }

    fn timer_paths(&self) -> [String; 2] {
        ["timer", "service"].map(|kind| format!("{UNITS}/{}-unconfirmed.{kind}", self.stem()))
    }

    pub(super) fn is_timer_armed(&self) -> bool {
        Path::new(&self.timer_paths()[0]).exists()
    }

    /// Runs `clld setup` with `arguments` after this time. After a reboot the time begins again.
    pub(super) fn arm_timer(&self, within: Duration, arguments: &str) -> Vec<Step> {
        let ([timer, service], name) =
            (self.timer_paths(), format!("{}-unconfirmed.timer", self.stem()));
        let header = "# Written by `clld setup --confirm-within`. `clld confirm` removes it.";
        let timer_text = format!(
            "{header}\n[Timer]\nOnActiveSec={}s\nAccuracySec=1s\n\n[Install]\nWantedBy=timers.target\n",
            within.as_secs()
        );
        let service_text = format!(
            "{header}\n[Unit]\nAfter=network.target\n\n[Service]\nType=oneshot\n\
             ExecStart={}\n",
            self.command(&format!("setup {arguments} --unconfirmed"))
        );
        vec![
            Step::write(service, 0o644, service_text),
            Step::write(timer, 0o644, timer_text),
            Step::run(&["systemctl", "enable", &name]),
            Step::run(&["systemctl", "restart", &name]),
        ]
    }

    pub(super) fn disarm_timer(&self) -> Vec<Step> {
        let name = format!("{}-unconfirmed.timer", self.stem());
        let [timer, service] = self.timer_paths().map(Step::remove);
        vec![Step::attempt(&["systemctl", "disable", "--now", &name]), timer, service]
    }
}
