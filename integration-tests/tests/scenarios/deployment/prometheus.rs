//! A real Prometheus, with the stock rules.

use postern_integration_tests::{Process, Web, wait_until};
use serde_json::Value;

use super::site::{HAPROXY_HOST, Site};
use super::{items, read, swap, text};

pub struct Prometheus {
    api: Web,
    _process: Process,
}

impl Prometheus {
    pub fn start(site: &Site) -> Self {
        // No test can wait for a message to be 15 minutes old, nor fill a gigabyte.
        let lowered = [
            ("> 900", "> 1"),
            ("> 3600", "> 5"),
            ("> 1e9", "> 2e7"),
            ("> 0.9", "> 0.3"),
            ("> 60\n", "> 1\n"),
        ];
        let lower = |rules: String, (usual, low)| swap(&rules, usual, low);
        site.write(
            "alerts.yml",
            &lowered
                .into_iter()
                .fold(read("prometheus/alerts.yml"), lower),
        );
        let settings = swap(&read("prometheus/prometheus.yml"), "15s", "1s");
        let file = site.write("prometheus.yml", &site.adapt(&settings, HAPROXY_HOST));
        let address = site.address(HAPROXY_HOST, 9090);
        let arguments = [
            "--config.file",
            &file,
            "--storage.tsdb.path=series",
            "--web.listen-address",
            &address,
        ];
        let api = Web::at(format!("http://{address}/api/v1"));
        let prometheus = Self {
            _process: site.spawn("prometheus", &arguments),
            api,
        };
        wait_until("Prometheus is up", || {
            prometheus
                .api
                .try_call("GET", "query?query=1", "")
                .is_some_and(|answer| answer.status == 200)
        });
        prometheus
    }

    #[track_caller]
    pub fn values(&self, query: &str) -> Vec<f64> {
        let escaped: String = query.bytes().map(|byte| format!("%{byte:02x}")).collect();
        let answer = self.api.get(&format!("query?query={escaped}")).expect(200);
        let value = |series: &Value| series["value"][1].as_str().unwrap().parse().unwrap();
        items(&answer["data"]["result"]).map(value).collect()
    }

    #[track_caller]
    pub fn wait_for(&self, query: &str, value: f64) {
        wait_until(&format!("{query} is {value}"), || {
            self.values(query) == [value]
        });
    }

    pub fn rules(&self, group: &str) -> Vec<Value> {
        let answer = self.api.get("rules").expect(200);
        let groups = items(&answer["data"]["groups"])
            .filter(|found| text(&found["name"]).starts_with(group));
        groups
            .flat_map(|group| items(&group["rules"]).cloned())
            .collect()
    }

    /// Waits until just these alerts of the group are pending or firing, and returns them.
    #[track_caller]
    pub fn wait_for_alerts<'a>(&self, group: &str, expected: &[&'a str]) -> Vec<&'a str> {
        wait_until(&format!("the alerts of {group} are {expected:?}"), || {
            self.rules(group)
                .iter()
                .filter(|rule| rule["type"] == "alerting")
                .all(|rule| {
                    rule["health"] == "ok"
                        && (rule["state"] != "inactive") == expected.contains(&text(&rule["name"]))
                })
        });
        expected.to_vec()
    }

    /// A misspelt name is no error to Prometheus, and an `or` or `unless` would hide it.
    #[track_caller]
    pub fn assert_has_every_series_in(&self, query: &str) {
        let words =
            query.split(|letter: char| !letter.is_ascii_alphanumeric() && !"_:".contains(letter));
        for name in words.filter(|word| word.contains("postern_")) {
            wait_until(&format!("{name} is exported"), || {
                !self.values(name).is_empty()
            });
        }
    }
}
