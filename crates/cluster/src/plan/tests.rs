use super::*;

const COSTS: Costs =
    Costs { row: 2e-7, request: 5e-7, sort: 4e-9, pad: 3e-7, log: 4e-7, wire: 3e-7, fixed: 5e-3 };
const DEMAND: Demand = Demand {
    records: 2_000_000,
    value_size: 160,
    throughput: 400_000.0,
    latency: Duration::from_millis(500),
    pace: Pace::OnDemand,
    balancer_price: 1.0,
    shard_price: 1.0,
    shard_memory: 16 << 30,
    most_nodes: 24,
};

#[test]
fn it_finds_what_trying_every_cluster_finds() {
    let loads = [(1.0, 1.0), (2e5, 1.0), (5e5, 1.0), (5e5, 9.0), (5e5, 0.1)];
    let both = |load| [Pace::Burst, Pace::OnDemand].map(|pace| (pace, load));
    for (pace, (throughput, balancer_price)) in loads.into_iter().flat_map(both) {
        let demand = Demand { throughput, balancer_price, pace, ..DEMAND };
        let all =
            (1..24).flat_map(|shards| (1..=24 - shards).map(move |balancers| (balancers, shards)));
        let meets = |&(balancers, shards): &(usize, usize)| {
            let forecast = COSTS.forecast(
                &demand.settings(shards).shape().unwrap(),
                pace,
                balancers,
                demand.latency,
            );
            forecast.is_some_and(|forecast| forecast.throughput >= throughput)
        };
        let least = all
            .filter(meets)
            .map(|(balancers, shards)| demand.price(balancers, shards))
            .reduce(f64::min);
        let found = demand.cheapest(&COSTS).unwrap();
        assert_eq!(Some(demand.price(found.balancers, found.shards)), least);
        assert!(found.throughput >= throughput && found.latency <= 0.5);
    }
}

#[test]
fn a_cycle_is_one_epoch_or_a_pass_for_every_balancer() {
    let costs =
        Costs { row: 1e-4, request: 0.0, sort: 0.0, pad: 1e-3, log: 0.0, wire: 0.0, fixed: 0.0 };
    let shape = Settings { records: 6000, value_size: 160, shards: 1 }.shape().unwrap();
    let [one, three] = [1, 3].map(|balancers| costs.at(&shape, Pace::OnDemand, balancers, 1000));
    for (found, expected) in [
        (one.cycle, 1.7),
        (one.latency, 2.55),
        (three.cycle, 1.8),
        (three.throughput, 3000.0 / 1.8),
    ] {
        assert!((found - expected).abs() < 1e-9, "{found} for {expected}");
    }
}

#[test]
fn a_burst_pays_for_its_padding_and_its_delay() {
    let shape = DEMAND.settings(2).shape().unwrap();
    let burst = |frames| COSTS.at(&shape, Pace::Burst, 1, frames);
    for (frames, width) in [(1, 4096), (1000, 4096), (4096, 8192), (131_072, 131_072)] {
        let on_demand = COSTS.at(&shape, Pace::OnDemand, 1, width);
        assert_eq!(burst(frames).batch, on_demand.batch);
        assert!(burst(frames).cycle > on_demand.cycle * 9.0 / 8.0);
        assert_eq!(burst(frames).throughput, frames as f64 / burst(frames).cycle);
    }
}

#[test]
fn memory_sets_the_fewest_shards() {
    let demand = Demand { throughput: 1.0, latency: Duration::from_secs(60), ..DEMAND };
    assert_eq!(demand.cheapest(&COSTS).unwrap().shards, 1);
    assert_eq!(Demand { shard_memory: 512 << 20, ..demand }.cheapest(&COSTS).unwrap().shards, 4);
    // Large batches take memory too.
    let busy = Demand { throughput: 5e5, shard_memory: 512 << 20, ..demand };
    assert!(
        busy.cheapest(&COSTS).unwrap().shards
            > Demand { shard_memory: 16 << 30, ..busy }.cheapest(&COSTS).unwrap().shards.max(4)
    );
}

#[test]
fn what_cannot_be_met_is_refused_with_the_cause() {
    let refusal = |demand: Demand| demand.cheapest(&COSTS).unwrap_err().to_string();
    assert!(refusal(Demand { throughput: 1e9, ..DEMAND }).contains("no cluster of up to 24"));
    assert!(
        refusal(Demand { latency: Duration::from_millis(1), ..DEMAND })
            .contains("more than 0 requests")
    );
    assert!(refusal(Demand { shard_memory: 1 << 20, ..DEMAND }).contains("memory"));
}
