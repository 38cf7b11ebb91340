use eventloom_language::{parse_pattern, parse_requests};
use rand::rngs::StdRng;
use rand::seq::SliceRandom;
use rand::{Rng, SeedableRng};

use crate::generated;

#[test]
fn what_the_model_prints_parses_back() {
    for seed in 0..5_000 {
        let request = generated::request(seed);
        let text = request.to_string();
        let parsed = parse_requests(&text).unwrap_or_else(|error| panic!("seed {seed}: {error}\n{text}"));
        assert_eq!((parsed[0].unwritten(), parsed[0].to_string()), (request, text), "seed {seed}");
    }
}

#[test]
fn damaged_text_is_refused_with_a_spot_or_means_what_it_prints() {
    let noise: Vec<char> = "()[]{}<>\"“\\@$#,.-e%/°ø \n0".chars().collect();
    let (mut random, mut refused) = (StdRng::seed_from_u64(1), 0);
    for seed in 0..10_000 {
        let mut text: Vec<char> = generated::request(seed).to_string().chars().collect();
        let at = random.gen_range(0..text.len());
        match seed % 3 {
            0 => text.truncate(at),
            1 => text.insert(at, *noise.choose(&mut random).unwrap()),
            _ => drop(text.drain(at..text.len().min(at + random.gen_range(1..6)))),
        }
        let text = String::from_iter(text);
        match parse_requests(&text) {
            Ok(requests) => {
                let printed = parse_requests(&requests[0].unwritten().to_string());
                assert_eq!(
                    printed.map(|printed| printed[0].unwritten()),
                    Ok(requests[0].unwritten()),
                    "{text}"
                );
            }
            Err(error) => {
                refused += 1;
                assert!(error.spot.is_some() && !error.remedy.is_empty(), "{error}");
            }
        }
    }
    assert!((5_000..10_000).contains(&refused));
}

#[test]
fn a_request_keeps_its_authors_text() {
    let first = "# Too fast.\ndetect a:\n  speed@ring > 40 mph for 119s # by the sign";
    let (second, third) =
        ("# The next.\ndetect b: v@a > 1 require accuracy >= 90%", "detect c: v@a\n# Last words.");
    let requests = parse_requests(&format!("\n{first}\n\n{second} {third}\n")).unwrap();
    assert_eq!(Vec::from_iter(requests.iter().map(ToString::to_string)), [first, second, third]);
}

#[test]
fn each_form_prints_what_it_means() {
    for (written, meant) in [
        ("v@a for 1h30m", "v@a for 90m"),
        ("v@a for 1 h 30 min", "v@a for 90m"),
        ("v@a for 1.5h", "v@a for 90m"),
        ("avg(v@a over 2 hours every 5 Minutes)", "avg(v@a over 2h every 5m)"),
        ("sum(v@a per 1 week) - sum(v@a per 1w)", "sum(v@a per 1w) - sum(v@a per 1w)"),
        ("sum(v@a per 7d)", "sum(v@a per 7d)"),
        ("sum(v@a since start of 3 months)", "sum(v@a since start of 3mo)"),
        (r#"sum(v@a per 1d) zone "europe/berlin""#, r#"sum(v@a per 1d) zone "Europe/Berlin""#),
        (r#"sum(v@a per 1d) zone "+05:30""#, r#"sum(v@a per 1d) zone "+05:30""#),
        (r#"sum(v@a per 1d) zone "UTC""#, "sum(v@a per 1d)"),
        (
            r#"v@a > 1 and during("Monday – Friday 8:00–18:00")"#,
            r#"v@a > 1 and during("mon-fri 08:00-18:00")"#,
        ),
        (
            r#"v@a > 1 and during("sun 20:00-07:00")"#,
            r#"v@a > 1 and during("mon 00:00-07:00, sun 20:00-24:00")"#,
        ),
        (r#"v@a > 1 and during("sat, sun")"#, r#"v@a > 1 and during("sat-sun 00:00-24:00")"#),
        (r#"v@a > 1 and during("fri-mon")"#, r#"v@a > 1 and during("mon 00:00-24:00, fri-sun 00:00-24:00")"#),
        (
            "on@a == 1 and flow@a < 5 L/s or flow@a > 60 L/min",
            "on@a == 1 and flow@a < 5 L/s or flow@a > 1 L/s",
        ),
        ("t@a > 86 °F and h@a > 80 %", "t@a > 86 [degF] and h@a > 80 %"),
        ("duration(v@a > 2 kW per 1d) > 1h30m", "duration(v@a > 2 kW per 1d) > 5400"),
        ("30m < duration(v@a > 0 per 1d)", "1800 < duration(v@a > 0 per 1d)"),
        ("coverage(v@a per 1d) < 90%", "coverage(v@a per 1d) < 0.9"),
        ("v@a > 1 kW and integral(v@a over 1d) > 5 kWh", "v@a > 1 kW and integral(v@a over 1d) > 5 kW.h"),
        ("rate(v@a over 5m) > 2 m3/h", "rate(v@a over 5m) > 2 m3/h"),
        ("max(v@a, v@b) > max(v@a, v@b over 5)", "max(v@a, v@b) > max(v@a, v@b over 5)"),
        ("min(v@a + 1, 2) > percentile(99.5%, v@a over 5)", "min(v@a + 1, 2) > percentile(99.5, v@a over 5)"),
        ("not silent(v@a) and bit(floor(v@b), 2)", "not silent(v@a) and bit(floor(v@b), 2)"),
    ] {
        let pattern = parse_pattern(written).unwrap_or_else(|error| panic!("{error}"));
        assert_eq!((pattern.to_string(), parse_pattern(meant)), (meant.into(), Ok(pattern)));
    }
}
