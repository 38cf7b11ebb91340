use eventloom_language::parse_requests;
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
        assert_eq!(parsed, [request], "seed {seed}: {text}");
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
            Ok(requests) => assert_eq!(parse_requests(&requests[0].to_string()), Ok(requests), "{text}"),
            Err(error) => {
                refused += 1;
                assert!(error.spot.is_some() && !error.remedy.is_empty(), "{error}");
            }
        }
    }
    assert!((5_000..10_000).contains(&refused));
}
