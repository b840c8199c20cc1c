//! Several threads move frames, and each flow stays in order.

use cll_lab::packets;
use cll_linux::{Tap, offload};

use crate::{links::*, site::Site, *};

/// How often each thread that moves frames has slept.
fn sleeps(daemon: &Process) -> Vec<u64> {
    let threads = fs::read_dir(format!("/proc/{}/task", daemon.id())).unwrap();
    let counts = threads.filter_map(|thread| {
        let status = fs::read_to_string(thread.unwrap().path().join("status")).ok()?;
        let field = |name| status.lines().find_map(|line| line.strip_prefix(name)).unwrap().trim();
        let moves_frames = ["clld", "frames"].contains(&field("Name:"));
        moves_frames.then(|| field("voluntary_ctxt_switches:").parse().unwrap())
    });
    counts.collect()
}

#[test]
fn many_flows_from_several_peers_stay_in_order_across_new_keys() {
    let mut site = Site::default();
    let hosts = [1, 2, 3, 4].map(|n| site.dual_stack(n, ""));
    hosts.iter().for_each(|host| site.configure(host, "workers = 3\nrekey_after_frames = 2000"));
    let daemons = hosts.each_ref().map(start);
    let (server, clients) = hosts.split_first().unwrap();

    // The first burst of each flow waits for the handshake.
    let flows = clients.iter().flat_map(|client| (0..4).map(move |_| client));
    thread::scope(|scope| {
        for client in flows {
            let ends = [client, server].map(|host| udp_socket(host, ip(host.n).into(), 0));
            scope.spawn(move || {
                for (round, [from, to]) in (0..100).zip([[0, 1], [1, 0]].into_iter().cycle()) {
                    let (address, burst) = (ends[to].local_addr().unwrap(), 0..(4 + round / 4));
                    burst
                        .clone()
                        .for_each(|n| _ = ends[from].send_to(&[round, n], address).unwrap());
                    burst.for_each(|n| assert_eq!(receive(&ends[to]), [round, n]));
                }
            });
        }
    });
    let sleeps = sleeps(&daemons[0]);
    assert!(sleeps.len() == 3 && sleeps.iter().all(|&count| count > 20), "{sleeps:?}");
    assert_eq!((status(server)["workers"].clone(), dropped(server, "replay")), (3.into(), 0));

    thread::scope(|scope| {
        for client in clients {
            scope.spawn(move || exchange(&connect(client, server, ip(1).into()), 3 << 20));
        }
    });
    assert!(status(server)["peers"][0]["handshakes"].as_u64() > Some(1));
}

#[test]
fn one_peers_flows_spread_over_the_workers() {
    let office = Office::new();
    let (alice, bob) = (&office.alice, &office.bob);
    office.configure(bob, "workers = 3");
    let daemons = office.start();
    udp::await_encapsulation(alice, bob, "udp");
    let (listener, before) = (udp_socket(bob, ip(2).into(), 9), sleeps(&daemons[1]));
    for _ in 0..600 {
        udp_socket(alice, ip(1).into(), 0).send_to(SECRET, (ip(2), 9)).unwrap();
        receive(&listener);
    }
    let after = sleeps(&daemons[1]);
    assert!(
        after.iter().zip(&before).all(|(after, before)| after - before > 30),
        "{before:?} {after:?}"
    );
}

#[test]
fn a_flow_keeps_its_queue_wherever_its_answers_are_written() {
    let office = Office::new();
    let queues = office.alice.within(|| Tap::with_offloads("tap", 4)).unwrap();
    office.alice.sh("ip link set tap up");
    let (stack, question) = (office.alice.raw_socket("tap"), packets::udp(1, 2, SECRET));
    let queue_of_flow = || {
        stack.send(&question).unwrap();
        let (mut buffer, mut found) = (vec![0; offload::MAX_LEN], None);
        wait_until("a queue has it", || {
            found = queues.iter().position(|queue| {
                queue.read(&mut buffer).unwrap().is_some_and(|len| buffer[..len].ends_with(SECRET))
            });
            found.is_some()
        });
        found
    };
    let first = queue_of_flow();
    for queue in &queues {
        queue.write(&[0; offload::HEADER_LEN], &packets::udp(2, 1, b"answer")).unwrap();
        assert_eq!(queue_of_flow(), first);
    }
}

#[test]
fn every_worker_follows_a_reload_and_a_new_interface() {
    let mut office = Office::new();
    let printer = office.lan.add_host(9, 1500);
    office.configure(&office.alice, "workers = 4");
    let (alice, _daemons) = (&office.alice, office.start());
    office.configure(alice, &format!("[[legacy]]\nip = '{}'\nmac = '{}'", ip(9), mac(9)));
    reload(alice);
    // So many flows leave no queue out.
    let assert_all_flows_pass = || {
        for host in [&office.bob, &printer] {
            assert_pings(alice, ip(host.n));
            (0..40).for_each(|_| exchange(&connect(alice, host, ip(host.n).into()), 10));
        }
    };
    assert_all_flows_pass();
    alice.sh("ip link delete eth0");
    await_link(alice, "absent");
    plug_in(&office, "eth0", mac(1));
    await_link(alice, "up");
    assert_all_flows_pass();
}

#[test]
fn the_number_changes_with_a_restart_as_far_as_the_tap_allows() {
    let office = Office::new();
    let (alice, _bob) = (&office.alice, start(&office.bob));
    let path = office.lan.folder().join("host1/clld.toml");
    let initial = fs::read_to_string(&path).unwrap();
    let run_with = |line: &str, workers: u8| {
        fs::write(&path, format!("{initial}{line}\n")).unwrap();
        let daemon = start(alice);
        assert_pings(alice, ip(2));
        assert_eq!(status(alice)["workers"], workers);
        daemon.signal("SIGTERM");
        assert!(daemon.wait().success());
        daemon.log()
    };
    alice.sh("ip tuntap add cll0 mode tap"); // with one queue, as the first release made it
    run_with("workers = 1", 1);
    assert_has(&run_with("workers = 2", 1), &["made for one worker", "clld down"]);
    down(alice);
    for (line, workers) in
        [("workers = 1", 1), ("workers = 2", 2), ("offload = false", 1), ("workers = 8", 8)]
    {
        run_with(line, workers);
    }
}
