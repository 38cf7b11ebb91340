//! The flags of `serve` that are about a cluster.

use crate::program::{folder, run};

#[test]
fn flags_that_contradict_each_other_are_refused_before_anything_starts() {
    let folder = folder(&[("cluster.toml", "[cluster]\nurl = \"nats://127.0.0.1:0\"")]);
    for (flags, said) in [
        ("--cluster nats://127.0.0.1:0 --data here", "--data: a cluster keeps everything on its broker"),
        ("--config cluster.toml --data here", "--data: a cluster keeps everything on its broker"),
        ("--role worker", "--role: this flag applies only to a cluster"),
        ("--node a", "--node: this flag applies only to a cluster"),
        ("--config cluster.toml --role boss", "write gateway, worker or both"),
        ("--cluster 127.0.0.1:0", "--cluster: this is not a broker's address"),
        ("--cluster nats://me:hunter2@127.0.0.1:0", "--cluster: the address holds credentials"),
    ] {
        let output = run(folder.path(), &format!("serve --listen 127.0.0.1:0 {flags}"));
        let error = String::from_utf8_lossy(&output.stderr);
        assert!(!output.status.success() && error.contains(said) && !error.contains("hunter2"), "{error}");
    }
}
