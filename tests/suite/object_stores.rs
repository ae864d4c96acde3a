//! Reading and writing object stores: one in memory, and an S3 server that the test starts on loopback.

use std::sync::Arc;

use futures::TryStreamExt;
use object_store::memory::InMemory;
use object_store::{ObjectStore, ObjectStoreExt};

use crate::harness::Db;

#[test]
fn what_an_unfinished_run_uploaded_is_never_read_and_the_next_run_clears_it() {
    let db = Db::new();
    let store = Arc::new(InMemory::new());
    db.context.register_object_store(&"mem://b".parse().unwrap(), store.clone());
    let put = |key: &str| db.runtime.block_on(store.put(&key.into(), "x\n9\n".into())).unwrap();
    let keys = || {
        db.runtime
            .block_on(store.list(Some(&"f".into())).map_ok(|object| object.location).try_collect::<Vec<_>>())
            .unwrap()
    };
    let copy =
        |x| format!("COPY (SELECT {x} AS x, unnest(['a', 'b']) AS p) TO 'mem://b/f' STORED AS CSV PARTITIONED BY (p)");
    db.run(&copy(1));
    put("f/p=a/phenosql-0123456789abcdef-0.csv");
    assert_eq!(db.text("SELECT * FROM 'mem://b/f'"), "1 a | 1 b");
    assert_eq!(db.text("SELECT * FROM 'mem://b/f/p=a/*.csv'"), "1");
    db.run(&copy(2));
    assert_eq!((db.text("SELECT * FROM 'mem://b/'"), keys().len()), ("2 a | 2 b".into(), 2));
    db.runtime.block_on(store.delete(&keys()[0])).unwrap();
    db.fails("SELECT * FROM 'mem://b/f'", "lacks some of its files");
    put("f/notes.txt");
    db.fails(&copy(3), "f/notes.txt, which was not written with it");
}

#[test]
fn hadoops_folder_markers_are_not_files() {
    let db = Db::new();
    let store = Arc::new(InMemory::new());
    db.context.register_object_store(&"mem://b".parse().unwrap(), store.clone());
    db.run("COPY (SELECT 1 AS x) TO 'mem://b/events.parquet/day.parquet/0.parquet'");
    for marker in ["events.parquet", "events.parquet/day.parquet", "events.parquet/day.parquet_$folder$"] {
        db.runtime.block_on(store.put(&marker.into(), "".into())).unwrap();
    }
    assert_eq!(db.text("SELECT * FROM 'mem://b/events.parquet'"), "1");
}

#[cfg(feature = "s3")]
mod s3 {
    use std::net::TcpListener;
    use std::process::{Child, Command, Stdio};
    use std::time::Duration;

    use crate::harness::{Db, Outcome, PHENOSQL, outcome_of, program};

    /// A SeaweedFS server on loopback, which is stopped when this is dropped.
    struct Server {
        process: Child,
        port: u16,
    }

    impl Server {
        fn start(db: &Db) -> Option<Self> {
            let weed = program("weed")?;
            let listeners = [(); 8].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
            let ports = listeners.map(|listener| listener.local_addr().unwrap().port());
            let port_flags = ["s3", "master", "volume", "filer"]
                .iter()
                .flat_map(|service| [format!("{service}.port"), format!("{service}.port.grpc")]);
            let identity = r#"{"name":"t","credentials":[{"accessKey":"key","secretKey":"secret"}],
                "actions":["Admin","Read","Write","List"]}"#;
            db.write("s3.json", format!(r#"{{"identities":[{identity}]}}"#));
            let process = Command::new(weed)
                .args(["server", "-s3", "-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-s3.config=s3.json"])
                .args(["-master.volumeSizeLimitMB=64", "-master.telemetry=false", "-s3.port.iceberg=0"])
                .args(port_flags.zip(ports).map(|(flag, port)| format!("-{flag}={port}")))
                .current_dir(&db.folder)
                .stdout(Stdio::null())
                .stderr(Stdio::null())
                .spawn()
                .unwrap();
            let server = Self { process, port: ports[0] };
            let url = format!("http://127.0.0.1:{}/b01", server.port);
            let create_bucket =
                ["-sf", "--noproxy", "*", "-XPUT", "--aws-sigv4", "aws:amz:us-east-1:s3", "-u", "key:secret", &url];
            let is_up = (0..300).any(|_| {
                std::thread::sleep(Duration::from_millis(200));
                outcome_of(Command::new("curl").args(create_bucket)).code == Some(0)
            });
            assert!(is_up, "the S3 server did not start");
            Some(server)
        }

        fn command(&self, sql: &str) -> Command {
            let mut command = Command::new(PHENOSQL);
            command.args(["-c", sql, "--format", "csv"]).env_clear();
            command.env("AWS_ENDPOINT", format!("http://127.0.0.1:{}", self.port)).env("AWS_ALLOW_HTTP", "true");
            command.env("AWS_ACCESS_KEY_ID", "key").env("AWS_SECRET_ACCESS_KEY", "secret");
            command
        }

        #[track_caller]
        fn run(&self, sql: &str) -> String {
            let Outcome { code, stdout, stderr } = outcome_of(&mut self.command(sql));
            assert_eq!(code, Some(0), "{sql}: {stderr}");
            stdout
        }
    }

    impl Drop for Server {
        fn drop(&mut self) {
            self.process.kill().unwrap();
            self.process.wait().unwrap();
        }
    }

    #[test]
    fn files_and_folders_are_read_and_replaced_on_a_real_server() {
        let db = Db::new();
        let Some(server) = Server::start(&db) else { return };
        let expected = server.run("SELECT sum(weight) AS n FROM event_counts(simulate_ehr(20))");
        for target in ["'s3://b01/e 1.parquet'", "'s3://b01/e.csv.gz'", "'s3://b01/e/'"] {
            let copy = format!("COPY (SELECT * FROM simulate_ehr(20)) TO {target}");
            assert_eq!(
                server.run(&format!("{copy}; {copy}; SELECT sum(weight) AS n FROM event_counts({target})")),
                expected
            );
            let failing = format!("COPY (SELECT 1 / (9000 - value) FROM range(9001)) TO {target}");
            assert_eq!(outcome_of(&mut server.command(&failing)).code, Some(3));
            assert_eq!(server.run(&format!("SELECT sum(weight) AS n FROM event_counts({target})")), expected);
        }
        let multipart_upload = "COPY (SELECT repeat('x', 9000) AS x FROM range(2000)) TO 's3://b01/large.csv'";
        assert_eq!(
            server.run(&format!("{multipart_upload}; SELECT sum(length(x)) AS n FROM 's3://b01/large.csv'")),
            "n\n18000000\n"
        );

        let job =
            |run| format!("COPY (SELECT {run} AS run, value AS p FROM range(8)) TO 's3://b01/p' PARTITIONED BY (p)");
        server.run(&job(0));
        let racing: Vec<_> =
            (1..5).map(|run| server.command(&job(run)).stderr(Stdio::null()).spawn().unwrap()).collect();
        let statuses: Vec<_> = racing.into_iter().map(|mut child| child.wait().unwrap()).collect();
        assert!(statuses.iter().any(|status| status.success()));
        assert_eq!(server.run("SELECT count(*) AS n, count(DISTINCT run) AS runs FROM 's3://b01/p'"), "n,runs\n8,1\n");

        let wrong_secret =
            outcome_of(server.command("SELECT * FROM 's3://b01/e/'").env("AWS_SECRET_ACCESS_KEY", "wrong"));
        assert_eq!(wrong_secret.code, Some(1), "{}", wrong_secret.stderr);
        // The secret alone is left, so that even a broken check could not lead to a metadata address.
        let keyless = outcome_of(server.command("SELECT * FROM 's3://b01/e/'").env_remove("AWS_ACCESS_KEY_ID"));
        assert!(keyless.stderr.contains("no credentials for s3://b01"), "{}", keyless.stderr);
        // This bucket is not public, so the server refuses an unsigned request.
        // The server is also the proxy for any other host.
        let mut unsigned = server.command("SELECT * FROM 's3://b01/e/'");
        unsigned
            .env("AWS_PROXY_URL", format!("http://127.0.0.1:{}", server.port))
            .env("AWS_PROXY_EXCLUDES", "127.0.0.1");
        unsigned.env_remove("AWS_ACCESS_KEY_ID").env_remove("AWS_SECRET_ACCESS_KEY");
        let unsigned = outcome_of(unsigned.env("AWS_SKIP_SIGNATURE", "1"));
        assert!(unsigned.stderr.contains("403"), "{}", unsigned.stderr);
    }
}
