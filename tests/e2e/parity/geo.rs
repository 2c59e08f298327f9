//! Places, kept in sorted sets.

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::{Differences, Pair, collect, compare_also_in_multi};

pub const SCRIPT: &str = r#"
GEOPOS g a; GEOPOS g; GEOHASH g a; GEODIST g a b; GEORADIUS g 0 0 1 km; GEORADIUSBYMEMBER g a 1 km
GEOSEARCH g FROMMEMBER a BYRADIUS 1 m; GEOSEARCHSTORE d g FROMLONLAT 0 0 BYBOX 1 1 m; GEORADIUS g 0 0 1 x
GEOADD g 8.5417 47.3769 zurich 7.4474 46.948 bern 6.1432 46.2044 geneva 7.5886 47.5596 basel; TYPE g
GEOADD g NX 0 0 bern; GEOADD g XX 0 0 none; GEOADD g ch 7.45 46.95 bern; GEOADD g NX XX 0 0 a
GEOADD g 0 0 a 1; GEOADD g x 0 a; GEOADD g 181 0 a; GEOADD g 0 85.06 a; GEOADD g 0 0 a 0 -90 b
GEOADD g CH CH CH; GEOADD g nan 0 a; GEOADD edge 180 85.05112878 ne -180 -85.05112878 sw 0 0 o
ZRANGE g 0 -1 WITHSCORES; ZRANGE edge 0 -1 WITHSCORES; GEOPOS g bern none zurich; GEOPOS edge ne sw o
GEOHASH g bern none geneva; GEOHASH edge ne sw o; GEOHASH g; GEODIST g bern basel; GEODIST g bern bern
GEODIST g bern basel KM; GEODIST g bern basel mi; GEODIST g bern basel ft; GEODIST g bern none
GEODIST g bern basel x; GEODIST g bern basel m x; GEODIST edge ne sw

%GEORADIUS g 7.5 47 100 km; GEORADIUS g 7.5 47 100 km ASC; GEORADIUS g 7.5 47 200 km COUNT 2
GEORADIUS g 7.5 47 200 km desc withhash withcoord withdist; GEORADIUS g 7.5 47 10 km COUNT 1 ANY
GEORADIUS g 7.5 47 0 m; GEORADIUS g 7.5 47 -1 m; GEORADIUS g 7.5 47 x m; GEORADIUS g 200 47 1 m
GEORADIUS g 7.5 47 1 m ANY; GEORADIUS g 7.5 47 1 m COUNT 0; GEORADIUS g 7.5 47 1 m COUNT x
GEORADIUS g 7.5 47 1 m x; GEORADIUS g 7.5 47 1 m STORE d WITHDIST; GEORADIUS_RO g 7.5 47 1 m STORE d
GEORADIUS_RO g 7.5 47 60 mi ASC WITHDIST; GEORADIUS g 7.5 47 100 km STORE d; ZRANGE d 0 -1 WITHSCORES
GEORADIUS g 7.5 47 200 km STOREDIST d COUNT 3; ZRANGE d 0 -1; GEORADIUS g 0 0 1 m STORE d; EXISTS d
GEORADIUSBYMEMBER g bern 100 km ASC WITHDIST; GEORADIUSBYMEMBER g none 1 km; GEORADIUSBYMEMBER g bern 0 m
GEORADIUSBYMEMBER_RO g basel 80 km DESC; GEORADIUSBYMEMBER g bern 80 km STORE d; ZRANGE d 0 -1
COMMAND GETKEYS GEORADIUS g 0 0 1 m STORE d; COMMAND GETKEYS GEORADIUSBYMEMBER g a 1 m STOREDIST d

GEOSEARCH g FROMMEMBER bern BYRADIUS 100 km ASC; GEOSEARCH g BYBOX 200 100 km FROMLONLAT 7.5 47 DESC
GEOSEARCH g frommember bern bybox 400 400 km count 3 withdist withcoord; GEOSEARCH g BYRADIUS 1 m ASC ASC
GEOSEARCH g FROMMEMBER bern ASC ASC ASC; GEOSEARCH g FROMMEMBER bern FROMLONLAT 0 0 BYRADIUS 1 m
GEOSEARCH g FROMMEMBER bern BYRADIUS 1 m BYBOX 1 1 m; GEOSEARCH g FROMMEMBER none BYRADIUS 1 m
GEOSEARCH g FROMMEMBER bern BYBOX -1 1 m; GEOSEARCH g FROMMEMBER bern BYBOX x 1 m
GEOSEARCH g FROMMEMBER bern BYBOX 1 x m; GEOSEARCH g FROMMEMBER bern BYRADIUS 1 m STOREDIST
GEOSEARCHSTORE d g FROMMEMBER bern BYRADIUS 100 km; ZRANGE d 0 -1 WITHSCORES; EXPIRE d 1000
GEOSEARCHSTORE d g FROMMEMBER bern BYBOX 400 400 km DESC COUNT 2 STOREDIST; ZRANGE d 0 -1; TTL d
EVAL "return math.floor(1e6 * redis.call('zscore', 'd', 'geneva'))" 0
GEOSEARCHSTORE d g FROMMEMBER bern BYRADIUS 1 m WITHHASH; GEOSEARCHSTORE d none FROMMEMBER a BYRADIUS 1 m
EXISTS d; SET s 1; GEOADD s 0 0 a; GEOPOS s a; GEOHASH s a; GEODIST s a b; GEORADIUS s 0 0 1 m
GEOSEARCH s FROMLONLAT 0 0 BYRADIUS 1 m; GEOSEARCHSTORE s g FROMMEMBER bern BYRADIUS 1 m; TYPE s
"#;

#[test]
fn every_command_option_and_error() {
    compare_also_in_multi(SCRIPT);
}

/// In a town, across the date line, near a pole, and over the whole world.
#[test]
fn random_searches() {
    let (pair, mut differences) = (Pair::start(), Differences::by_command_name());
    let regions = [(8.5, 47.4, 0.05), (180.0, 0.0, 3.0), (20.0, 80.0, 5.0), (0.0, 0.0, 85.0)];
    for (seed, (east, north, reach)) in (0..).zip(regions) {
        let mut random = ChaCha8Rng::seed_from_u64(seed);
        let mut spread = || reach * random.random_range(-1.0..1.0f64);
        let mut sequence = Vec::new();
        for number in 0..100 {
            let [place, centre] = [(); 2].map(|()| {
                let longitude = (east + 2.0 * spread() + 180.0).rem_euclid(360.0) - 180.0;
                format!("{longitude:.6} {:.6}", north + spread())
            });
            let [width, height] = [(); 2].map(|()| format!("{:.3}", 150.0 * spread().abs()));
            sequence.push(format!("GEOADD g {place} p{number}"));
            sequence.push(match number % 5 {
                0 => format!("GEOPOS g p{number}"),
                1 => format!("GEOHASH g p{number}"),
                2 => format!("GEODIST g p{number} p0"),
                3 => format!("GEOSEARCH g FROMLONLAT {centre} BYRADIUS {width} km ASC WITHDIST"),
                _ => format!("GEOSEARCH g FROMLONLAT {centre} BYBOX {width} {height} km DESC"),
            });
        }
        differences.begin(format!("seed {seed}"));
        collect(&mut differences, &mut pair.connect(["2", "3"][seed as usize % 2]), &sequence, 50);
    }
    differences.assert_none();
}
