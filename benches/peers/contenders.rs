//! Building and running each contender.

use crate::{Result, Sample};
use rendez::transports::Transport;
use serde::{Deserialize, Serialize};
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::Instant;
use tempfile::TempDir;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Contender {
    OpenMpi,
    Mpich,
    /// On ordinary buffers, as the peers are.
    Rendez,
    /// On buffers from its shared heap.
    RendezHeap,
}

impl Contender {
    pub const ALL: [Contender; 4] =
        [Contender::OpenMpi, Contender::Rendez, Contender::Mpich, Contender::RendezHeap];

    /// Whether it is timed on a transport. The shared heap makes no difference to a network.
    pub fn runs_on(self, transport: Transport) -> bool {
        self != Contender::RendezHeap || transport == Transport::Shm
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Suite {
    /// Point-to-point, with Rendez through its Rust interface
    Rust,
    /// Point-to-point, with MPICH's own binary on Rendez
    C,
    /// Strided datatypes and collectives, with MPICH's own binary on Rendez
    More,
    /// Start to finish of an empty program of 4 ranks
    Start,
}

/// The compiled C programs.
pub struct Kit(TempDir, Suite);

fn output(command: &mut Command) -> Result<String> {
    let name = command.get_program().display().to_string();
    let needs = "on Debian, install openmpi-bin libopenmpi-dev mpich libmpich-dev";
    let output =
        command.stderr(Stdio::inherit()).output().map_err(|error| format!("{name}: {error}; {needs}"))?;
    if !output.status.success() {
        return Err(format!("{name}: {}", output.status).into());
    }
    Ok(String::from_utf8(output.stdout)?)
}

impl Kit {
    pub fn build(suite: Suite) -> Result<Kit> {
        let kit = Kit(tempfile::tempdir()?, suite);
        let source = if suite == Suite::Start { "empty.c" } else { "p2p.c" };
        let sources = PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("benches/peers");
        let programs =
            [("cc", "floor.c", "floor"), ("mpicc.openmpi", source, "ompi"), ("mpicc.mpich", source, "mpich")];
        for (compiler, source, program) in programs {
            output(
                Command::new(compiler)
                    .args(["-O2", "-pthread", "-o"])
                    .args([kit.path(program), sources.join(source)]),
            )?;
        }
        Ok(kit)
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// What `floor.c` says now.
    pub fn floor(&self) -> Result<String> {
        Ok(output(&mut Command::new(self.path("floor")))?.trim().replace('\n', ", "))
    }

    /// A table of the median time that each launcher takes over the empty program, as they take turns.
    pub fn starts(&self, rounds: usize) -> Result<String> {
        let launchers = [
            (
                "Open MPI",
                "mpirun.openmpi",
                "--allow-run-as-root --oversubscribe --mca btl self,vader -n 4",
                "ompi",
            ),
            ("MPICH", "mpirun.mpich", "-genv UCX_TLS self,sm -n 4", "mpich"),
            ("Rendez", env!("CARGO_BIN_EXE_rendez"), "run -n 4 --", "mpich"),
        ];
        let mut times = launchers.map(|_| Vec::new());
        for _ in 0..rounds.max(1) {
            for ((_, launcher, options, program), times) in launchers.iter().zip(&mut times) {
                let start = Instant::now();
                output(Command::new(launcher).args(options.split(' ')).arg(self.path(program)))?;
                times.push(start.elapsed());
            }
        }
        let row = |((name, ..), mut times): ((&str, _, _, _), Vec<_>)| {
            times.sort();
            format!("| {name} | {:.1?} |\n", times[times.len() / 2])
        };
        Ok(format!(
            "| launcher | median |\n|---|--:|\n{}",
            launchers.into_iter().zip(times).map(row).collect::<String>()
        ))
    }

    pub fn run(
        &self,
        contender: Contender,
        transport: Transport,
        samples: u32,
        touch: bool,
    ) -> Result<Vec<Sample>> {
        let sample = |metric: &str, size, value, floor_ns| Sample {
            contender,
            transport,
            touch,
            metric: metric.into(),
            size,
            value,
            floor_ns,
        };
        let (btl, ucx) = match transport {
            Transport::Shm => ("self,vader", "self,sm"),
            _ => ("self,tcp --mca btl_tcp_if_include lo --mca pml ob1", "self,tcp -genv UCX_NET_DEVICES lo"),
        };
        let (launcher, options, program) = match contender {
            Contender::OpenMpi => {
                ("mpirun.openmpi", format!("--allow-run-as-root --mca btl {btl} --bind-to core"), "ompi")
            }
            Contender::Mpich => ("mpirun.mpich", format!("-genv UCX_TLS {ucx} -bind-to core"), "mpich"),
            _ if self.1 != Suite::Rust => {
                (env!("CARGO_BIN_EXE_rendez"), format!("run --transport {transport}"), "mpich")
            }
            Contender::Rendez => return rendez(transport, "auto", samples, touch, sample),
            Contender::RendezHeap => return rendez(transport, "auto-heap", samples, touch, sample),
        };
        std::fs::write(self.path("words"), [0; 256])?;
        let mut command = Command::new(launcher);
        command.args(options.split(' ')).args(["-n", "2"]);
        command
            .args(options.starts_with("run ").then_some("--"))
            .args([self.path(program), self.path("words")]);
        command.arg(samples.to_string()).arg(if touch { "touch" } else { "ends" });
        command.args((self.1 == Suite::More).then_some("more"));
        command.args((contender == Contender::RendezHeap).then_some("heap"));
        let parse = |line: &str| match line.split(' ').collect::<Vec<_>>()[..] {
            [metric, size, value, before, after] => {
                Ok(sample(metric, size.parse()?, value.parse()?, [before.parse()?, after.parse()?]))
            }
            _ => Err(format!("{launcher} printed `{line}`").into()),
        };
        output(&mut command)?.lines().map(parse).collect()
    }
}

fn rendez(
    transport: Transport,
    mechanism: &str,
    samples: u32,
    touch: bool,
    sample: impl Fn(&str, u64, f64, [f64; 2]) -> Sample,
) -> Result<Vec<Sample>> {
    #[derive(Deserialize)]
    struct Column {
        figures: Vec<Figure>,
    }
    #[derive(Deserialize)]
    struct Figure {
        metric: String,
        size: u64,
        samples: Vec<Timed>,
    }
    #[derive(Deserialize)]
    struct Timed {
        value: f64,
        floor_ns: Option<[f64; 2]>,
    }
    let mut command = Command::new(env!("CARGO_BIN_EXE_rendez"));
    command.args([
        "bench",
        "--json",
        "--transport",
        &transport.to_string(),
        "--mechanism",
        mechanism,
        "--samples",
        &samples.to_string(),
    ]);
    let column: Column = serde_json::from_str(&output(command.args(touch.then_some("--touch")))?)?;
    let timed =
        column.figures.iter().flat_map(|figure| figure.samples.iter().map(move |timed| (figure, timed)));
    Ok(timed
        .filter_map(|(row, timed)| Some(sample(&row.metric, row.size, timed.value, timed.floor_ns?)))
        .collect())
}
