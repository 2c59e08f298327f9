//! `--metrics`: Prometheus metrics, and the routes for health and readiness.

use std::convert::Infallible;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, Response, StatusCode};
use hyper_util::rt::TokioIo;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, EncodeMetric, text};
use prometheus_client::metrics::MetricType;
use prometheus_client::metrics::counter::{ConstCounter, Counter};
use prometheus_client::metrics::gauge::ConstGauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;
use tacit_db::Error::{Full, Unavailable, Unknown};
use tacit_db::{Db, Stats, Timer};
use tokio::net::TcpListener;
use tokio::sync::Semaphore;

use crate::exit::usage;
use crate::options::is_beyond_loopback;
use crate::terminal::say;

/// A connection has one request, and this long for it.
const PATIENCE: Duration = Duration::from_secs(5);
const MOST_CONNECTIONS: usize = 64;
const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// Gives the database, and whether this process is the one to send clients to.
type Probe = Box<dyn Fn() -> (Db, bool) + Send + Sync>;

/// What is served, once the store is open.
#[derive(Clone, Default)]
pub struct MetricsSource(Arc<OnceLock<Probe>>);

impl MetricsSource {
    pub fn set(&self, probe: impl Fn() -> (Db, bool) + Send + Sync + 'static) {
        self.0.get_or_init(|| Box::new(probe));
    }

    fn is_ready(&self) -> bool {
        self.0.get().map(|probe| probe()).is_some_and(|(db, serves)| serves && !db.stats().outage)
    }
}

impl std::fmt::Debug for MetricsSource {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("MetricsSource")
    }
}

fn gauges(db: &Db, stats: &Stats) -> [(&'static str, &'static str, u64); 19] {
    let due = stats.accesses / u64::from(db.info().accesses_per_eviction.max(1));
    [
        ("standby", "Whether another server has the store", stats.is_standby.into()),
        ("outage", "Whether the store is not answering", stats.outage.into()),
        ("keys", "Keys", stats.keys),
        ("capacity_bytes", "Room for values", stats.capacity),
        ("stored_bytes", "About how much the store holds", stats.stored_bytes),
        ("used_bytes", "What values take of their room", stats.used_bytes),
        ("directory_capacity_bytes", "Room for keys", stats.directory_budget),
        ("directory_used_bytes", "What keys take of it", stats.directory_bytes),
        (
            "eviction_lag",
            "Evictions that are due and have not taken effect",
            due.saturating_sub(stats.evictions),
        ),
        ("open_transactions", "Interactive transactions that are open", stats.open_transactions),
        ("copy_room_bytes", "Room for the local copy", stats.copy.room),
        ("copy_bytes", "What its buckets take of that", stats.copy.bytes),
        ("copy_whole", "Whether it has every bucket", stats.copy.is_whole.into()),
        ("damaged_objects", "Damaged objects that it cannot put back", stats.copy.beyond_repair),
        ("workers", "Workers that are connected", stats.workers),
        ("draining", "Whether a drained store still has buckets", stats.is_draining.into()),
        (
            "pace_behind",
            "Whether a clocked pace is slower than it should be",
            stats.is_behind.into(),
        ),
        (
            "store_keeps_versions",
            "Whether a bucket keeps old versions of what is deleted",
            stats.retention.keeps_versions.into(),
        ),
        (
            "store_denies_deletes",
            "Whether a bucket denies deletes",
            stats.retention.denies_deletes.into(),
        ),
    ]
}

impl Collector for MetricsSource {
    fn encode(&self, mut out: DescriptorEncoder<'_>) -> std::fmt::Result {
        let mut put = |name: &str, help: &str, metric: &dyn EncodeMetric| {
            let name = format!("tacit_{name}");
            metric.encode(out.encode_descriptor(&name, help, None, metric.metric_type())?)
        };
        put("ready", "Whether it serves commands", &ConstGauge::new(i64::from(self.is_ready())))?;
        let Some((db, _)) = self.0.get().map(|probe| probe()) else { return Ok(()) };
        let stats = db.stats();
        for (name, help, value) in gauges(&db, &stats) {
            put(name, help, &ConstGauge::new(value as i64))?;
        }
        let traffic = stats.traffic;
        for (name, help, value) in [
            ("accesses", "Accesses over the store's life", stats.accesses),
            ("evictions", "Evictions over the store's life", stats.evictions),
            ("commits", "Interactive transactions that committed", stats.commits),
            (
                "aborts",
                "Interactive transactions that were rolled back by the server",
                stats.aborts,
            ),
            ("late_batches", "Batches of a clocked pace that left late", stats.late_batches),
            ("verified_objects", "Objects that the local copy has verified", stats.copy.verified),
            ("repaired_objects", "Damaged objects that it has put back", stats.copy.repaired),
            ("store_read_bytes", "Bytes read from the store", traffic.bytes_read),
            ("store_written_bytes", "Bytes written to the store", traffic.bytes_written),
        ] {
            put(name, help, &ConstCounter::new(value))?;
        }
        let mut requests = out.encode_descriptor(
            "tacit_store_requests",
            "Requests that the store answered",
            None,
            MetricType::Counter,
        )?;
        let kinds = [
            ("range", traffic.range_reads),
            ("get", traffic.gets),
            ("append", traffic.appends),
            ("create", traffic.creates),
            ("list", traffic.lists),
            ("delete", traffic.deletes),
        ];
        kinds.into_iter().try_for_each(|(kind, value)| {
            ConstCounter::new(value).encode(requests.encode_family(&[("kind", kind)])?)
        })?;
        encode_billed(&db, &mut out)
    }
}

fn encode_billed(db: &Db, out: &mut DescriptorEncoder<'_>) -> std::fmt::Result {
    let billed = db.billed();
    // The kinds are in the order of the counts, from the one with this index on.
    for (name, help, first, kinds) in [
        (
            "tacit_billed_requests",
            "Requests that providers bill",
            0,
            &["read", "write", "list", "delete"][..],
        ),
        ("tacit_billed_bytes", "Their bytes", 4, &["read", "write"]),
    ] {
        let mut family = out.encode_descriptor(name, help, None, MetricType::Counter)?;
        for (provider, billed) in &billed {
            for (&kind, &value) in kinds.iter().zip(&billed.counts()[first..]) {
                let labels = [("provider", &provider[..]), ("kind", kind)];
                ConstCounter::new(value).encode(family.encode_family(&labels)?)?;
            }
        }
    }
    Ok(())
}

/// Serves the routes on a thread of its own, so that they answer during recovery.
pub fn start(address: &str, allows_plaintext: bool) -> Result<(MetricsSource, Timer)> {
    ensure!(
        !is_beyond_loopback(address) || allows_plaintext,
        usage(format!(
            "cannot serve metrics on {address}, since whoever reaches it could see the workload's \
             volume, which a pace hides from the store. Use a loopback address, or give \
             --allow-plaintext-metrics if the network is private"
        ))
    );
    let (source, mut registry) = (MetricsSource::default(), Registry::default());
    let latency = Histogram::new(exponential_buckets(0.000_25, 2.0, 16));
    let (all, failed) = (Counter::<u64>::default(), Counter::<u64>::default());
    registry.register(
        "tacit_latency_seconds",
        "From taking a client's commands to their durable results",
        latency.clone(),
    );
    registry.register(
        "tacit_transactions",
        "Commands and transactions that the engine has answered",
        all.clone(),
    );
    registry.register(
        "tacit_failures",
        "Those refused by an outage or a full store, or of unknown outcome",
        failed.clone(),
    );
    registry.register_collector(Box::new(source.clone()));

    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let listener = runtime.block_on(TcpListener::bind(address));
    let listener = listener.with_context(|| format!("cannot listen on {address}"))?;
    let address = listener.local_addr()?;
    say(format_args!("Metrics and health on {address}"));
    let served = serve(listener, Arc::new(registry), source.clone());
    std::thread::Builder::new()
        .name("tacit-metrics".into())
        .spawn(move || runtime.block_on(served))?;
    let timer: Timer = Arc::new(move |took, results| {
        latency.observe(took.as_secs_f64());
        all.inc_by(results.len() as u64);
        let failures =
            results.iter().filter(|it| matches!(it, Err(Full | Unavailable(_) | Unknown(_))));
        failed.inc_by(failures.count() as u64);
    });
    Ok((source, timer))
}

async fn serve(listener: TcpListener, registry: Arc<Registry>, source: MetricsSource) {
    let room = Arc::new(Semaphore::new(MOST_CONNECTIONS));
    while let Ok(place) = Arc::clone(&room).acquire_owned().await {
        let Ok((stream, _)) = listener.accept().await else {
            tokio::time::sleep(Duration::from_millis(100)).await;
            continue;
        };
        let (registry, source) = (Arc::clone(&registry), source.clone());
        let routes = service_fn(move |request: hyper::Request<_>| {
            let response = answer(request.method(), request.uri().path(), &registry, &source);
            std::future::ready(Ok::<_, Infallible>(response))
        });
        let connection =
            http1::Builder::new().keep_alive(false).serve_connection(TokioIo::new(stream), routes);
        tokio::spawn(
            async move { drop((tokio::time::timeout(PATIENCE, connection).await, place)) },
        );
    }
}

fn answer(
    method: &Method,
    path: &str,
    registry: &Registry,
    source: &MetricsSource,
) -> Response<String> {
    let mut metrics = String::new();
    let (status, body) = match path {
        _ if ![Method::GET, Method::HEAD].contains(method) => {
            (StatusCode::METHOD_NOT_ALLOWED, "use GET\n")
        }
        "/metrics" if text::encode(&mut metrics, registry).is_ok() => {
            (StatusCode::OK, &metrics[..])
        }
        "/healthz" => (StatusCode::OK, "alive\n"),
        "/readyz" if source.is_ready() => (StatusCode::OK, "ready\n"),
        "/readyz" => (StatusCode::SERVICE_UNAVAILABLE, "not ready\n"),
        _ => (StatusCode::NOT_FOUND, "the routes are /metrics, /healthz and /readyz\n"),
    };
    let kind = if metrics.is_empty() { "text/plain" } else { OPEN_METRICS };
    Response::builder()
        .status(status)
        .header("content-type", kind)
        .body(body.to_owned())
        .unwrap_or_default()
}
