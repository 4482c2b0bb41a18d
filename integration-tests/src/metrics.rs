/// The text of a scrape.
pub struct Metrics(pub String);

impl Metrics {
    /// Over the series whose labels contain `labels`; `None` if there is none.
    pub fn sum(&self, name: &str, labels: &str) -> Option<f64> {
        let value = |line: &str| {
            let (own_labels, value) = line.strip_prefix(name)?.rsplit_once(' ')?;
            let is_wanted = (own_labels.is_empty() || own_labels.starts_with('{'))
                && own_labels.contains(labels);
            is_wanted.then(|| value.parse::<f64>().unwrap())
        };
        self.0
            .lines()
            .filter_map(value)
            .reduce(|sum, value| sum + value)
    }

    #[track_caller]
    pub fn get(&self, name: &str) -> u64 {
        self.sum(name, "")
            .unwrap_or_else(|| panic!("there is no series {name}")) as u64
    }

    pub fn of_queue(&self, queue: &str, series: &str) -> Option<u64> {
        self.sum(
            &format!("postern_queue_{series}"),
            &format!("queue=\"{queue}\""),
        )
        .map(|value| value as u64)
    }
}
