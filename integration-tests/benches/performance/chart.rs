//! A bar chart in SVG, on a background of its own so that it reads in light and dark pages.

const WIDTH: f64 = 720.0;
const LEFT: f64 = 190.0;
const LONGEST_BAR: f64 = 460.0;
const TOP: f64 = 48.0;
const ROW: f64 = 28.0;

pub fn of_ratios(bars: &[(&str, f64)]) -> String {
    let unit = LONGEST_BAR / bars.iter().map(|(_, ratio)| *ratio).fold(1.0, f64::max);
    let (bottom, par) = (TOP + ROW * bars.len() as f64, LEFT + unit);
    let bar = |(row, (label, ratio)): (usize, &(&str, f64))| {
        let (y, length) = (TOP + ROW * row as f64, ratio * unit);
        let (baseline, label_end, figure_start) =
            (y + 15.0, LEFT - 10.0, (LEFT + length).max(par) + 8.0);
        format!(
            r##"<text x="{label_end}" y="{baseline}" text-anchor="end">{label}</text>
<rect x="{LEFT}" y="{y}" width="{length:.0}" height="20" rx="2" fill="#3b6fd4"/>
<text x="{figure_start:.0}" y="{baseline}" font-weight="bold">{ratio:.2}×</text>
"##
        )
    };
    let (bars, height, caption) = (
        bars.iter().enumerate().map(bar).collect::<String>(),
        bottom + 30.0,
        bottom + 18.0,
    );
    format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" font-family="sans-serif" font-size="14" fill="#1f2328">
<rect width="100%" height="100%" fill="#fff"/>
<text x="16" y="26" font-weight="bold">Postern's durable throughput, in multiples of RabbitMQ's quorum queues</text>
{bars}<path d="M{par:.0} 40V{bottom}" stroke="#e8590c" stroke-width="2"/>
<text x="{par:.0}" y="{caption}" text-anchor="middle" fill="#c2410c">RabbitMQ</text>
</svg>
"##
    )
}
