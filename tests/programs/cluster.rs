//! The command, as three processes on the loopback interface.

use std::net::TcpListener;
use std::process::{Child, Command, Output};
use std::sync::atomic::{AtomicU16, Ordering};
use std::thread::sleep;
use std::time::{Duration, Instant};

use talweg::prelude::*;

use crate::support::*;

/// A port below the range that the system hands out to clients.
fn free_port() -> u16 {
    static NEXT: AtomicU16 = AtomicU16::new(0);
    let first = 20_000 + 100 * (std::process::id() % 100) as u16;
    let candidates = std::iter::repeat_with(|| first + NEXT.fetch_add(1, Ordering::Relaxed));
    candidates.take(100).find(|&port| TcpListener::bind(("127.0.0.1", port)).is_ok()).unwrap()
}

/// Processes that are killed if the test ends before they do.
struct Workers(Vec<Child>);

impl Workers {
    /// Process `i` reads `i.csv`.
    fn start(folder: &Folder, flags: &str) -> Self {
        folder.write("hosts", &[(); 3].map(|()| format!("127.0.0.1:{}\r\n", free_port())).concat());
        let line = |i: usize| {
            format!("talweg {i}.csv --hosts hosts --process {i} {flags} {}", ["--json", "", ""][i])
        };
        Self((0..3).map(|i| folder.command(&line(i)).spawn().unwrap()).collect())
    }

    fn outputs(mut self) -> Vec<Output> {
        wait_until(|| self.0.iter_mut().all(|child| child.try_wait().unwrap().is_some()));
        self.0.drain(..).map(|child| child.wait_with_output().unwrap()).collect()
    }

    fn model(self) -> LinearModel {
        let mut outputs = self.outputs();
        outputs.drain(1..).for_each(|output| assert_eq!(printed(output), ""));
        model_of(outputs.remove(0))
    }
}

impl Drop for Workers {
    fn drop(&mut self) {
        self.0.iter_mut().for_each(|child| drop(child.kill().and_then(|()| child.wait())));
    }
}

/// Fails on a hang: no worker may take more than 30 seconds to end.
fn wait_until(mut done: impl FnMut() -> bool) {
    let started = Instant::now();
    while !done() {
        assert!(started.elapsed() < Duration::from_secs(30), "the workers hang");
        sleep(Duration::from_millis(20));
    }
}

fn folder_of(data: &Dataset, ends: [usize; 2]) -> Folder {
    let folder = Folder::new();
    for (i, rows) in [0..ends[0], ends[0]..ends[1], ends[1]..data.n_rows()].into_iter().enumerate()
    {
        folder.write(&format!("{i}.csv"), &csv_of(data, rows));
    }
    folder
}

/// The example itself checks that all workers end with the same model.
#[test]
fn sorted_unequal_and_empty_shards_reach_the_single_machine_optimum() {
    let cases: [(_, _, &dyn Objective); 3] = [
        ((|y| y) as fn(f64) -> f64, "--l1 0.05", &SquaredLoss.with_l1(0.05)),
        (|y| f64::from(y > 0.0), "--loss logistic --stream", &LogisticLoss),
        (
            |y| y.clamp(0.0, 2.0).floor(),
            "--loss softmax --l2 0.001",
            &Softmax::new(3).with_l2(0.001),
        ),
    ];
    for (target, flags, loss) in cases {
        let data = sorted_rows(9000, target);
        for ends in [[300, 7000], [0, 2000], [5000, 5000]] {
            assert_optimal(
                &Workers::start(&folder_of(&data, ends), flags).model(),
                &data,
                loss,
                1e-6,
            );
        }
    }
}

#[test]
fn online_and_minibatch_come_near_the_optimum_on_sorted_shards() {
    let data = sorted_rows(30_000, |y| y);
    let folder = folder_of(&data, [2000, 21_000]);
    for flags in ["online", "online --stream", "minibatch:64 --step constant:0.01 --epochs 3"] {
        let model = Workers::start(&folder, &format!("--optimizer {flags}")).model();
        assert_optimal(&model, &data, &SquaredLoss, 0.01);
    }
}

#[test]
fn threads_give_the_model_of_processes() {
    let folder = folder_of(&sorted_rows(900, |y| y), [100, 500]);
    let threads = model_of(folder.run("talweg 0.csv 1.csv 2.csv --json --loss huber:1"));
    assert_eq!(Workers::start(&folder, "--loss huber:1").model(), threads);

    folder.write("all.csv", &csv_of(&sorted_rows(900, |y| y), 0..900));
    let quality = |line| printed(folder.run(line)).lines().last().unwrap().to_owned();
    assert_eq!(quality("talweg 0.csv 1.csv 2.csv"), quality("talweg all.csv"));
}

#[test]
fn a_bad_shard_ends_every_worker_with_its_cause() {
    for (shard, flags, cause) in [
        ("a,b,c,y\n1,2,3,4\n5,six,7,8\n", "", "line 3, column 2"),
        ("a,b,c,y\n1,2,3,4\n5,six,7,8\n", "--stream", "line 3, column 2"),
        ("a,b,y\n1,2,3\n", "", "differ in width"),
        ("b,a,c,y\n1,2,3,4\n", "", "differ in name or order"),
    ] {
        let folder = folder_of(&sorted_rows(900, |y| y), [100, 500]);
        folder.write("2.csv", shard);
        Workers::start(&folder, flags)
            .outputs()
            .into_iter()
            .for_each(|output| assert_fails(output, cause));
    }
}

#[test]
fn a_killed_worker_ends_the_others_and_the_run_restarts_from_its_saved_model() {
    let data = sorted_rows(900, |y| y);
    let folder = folder_of(&data, [100, 500]);
    let endless = "--optimizer gd --step constant:1e-6 --epochs 1000000000 --save model.json";
    let mut workers = Workers::start(&folder, endless);
    let path = folder.0.path().join("model.json.partial");
    wait_until(|| path.exists());
    // A pause is no failure.
    for signal in ["-STOP", "-CONT"].into_iter().filter(|_| cfg!(unix)) {
        assert!(
            Command::new("kill")
                .args([signal, &workers.0[1].id().to_string()])
                .status()
                .unwrap()
                .success()
        );
        sleep(Duration::from_millis(300));
    }
    assert!(workers.0.iter_mut().all(|child| child.try_wait().unwrap().is_none()));
    workers.0[2].kill().unwrap();
    workers.outputs().into_iter().take(2).for_each(|output| assert_fails(output, "lost contact"));

    let saved: LinearModel = talweg::checkpoint::load_model(&path).unwrap();
    let one_step = "--start model.json.partial --optimizer gd --step constant:1e-12 --epochs 1";
    let resumed = Workers::start(&folder, one_step).model();
    assert!((resumed.weights() - saved.weights()).norm() < 1e-3 * saved.weights().norm());
    assert_optimal(
        &Workers::start(&folder, "--start model.json.partial").model(),
        &data,
        &SquaredLoss,
        1e-6,
    );
}
