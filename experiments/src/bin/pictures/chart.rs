//! Line charts in one style.

use std::error::Error;
use std::ops::Range;
use std::path::Path;

use plotters::coord::Shift;
use plotters::prelude::*;

pub type Outcome<T = ()> = Result<T, Box<dyn Error>>;
pub type Points = Vec<(f64, f64)>;
type Page<'a> = DrawingArea<SVGBackend<'a>, Shift>;

pub const COLORS: [RGBColor; 4] =
    [RGBColor(0, 114, 178), RGBColor(230, 159, 0), RGBColor(0, 158, 115), RGBColor(213, 94, 0)];

/// With its title and range.
pub enum Axis {
    Linear(&'static str, Range<f64>),
    Log(&'static str, Range<f64>),
}

impl Axis {
    fn place(&self, value: f64) -> f64 {
        if let Self::Log(..) = self { value.log10() } else { value }
    }

    fn title_and_span(&self) -> (&'static str, Range<f64>) {
        let (Self::Linear(title, range) | Self::Log(title, range)) = self;
        (title, self.place(range.start)..self.place(range.end))
    }

    fn label(&self, place: f64) -> String {
        match self {
            Self::Linear(..) => format!("{}", place as f32),
            Self::Log(..) if place.fract() == 0.0 => format!("1e{place}"),
            Self::Log(..) => String::new(),
        }
    }
}

pub fn page(file: &Path, size: (u32, u32)) -> Outcome<Page<'_>> {
    let page = SVGBackend::new(file, size).into_drawing_area();
    page.fill(&WHITE)?;
    Ok(page)
}

/// Curves without a name stay out of the legend.
pub fn lines(
    page: &Page,
    [x, y]: [Axis; 2],
    curves: impl IntoIterator<Item = (&'static str, Points, RGBColor)>,
    legend: SeriesLabelPosition,
) -> Outcome {
    let (x_title, across) = x.title_and_span();
    let (y_title, up) = y.title_and_span();
    let mut chart = ChartBuilder::on(page)
        .margin(16)
        .margin_right(28)
        .x_label_area_size(44)
        .y_label_area_size(60)
        .build_cartesian_2d(across, up.clone())?;
    chart
        .configure_mesh()
        .max_light_lines(0)
        .bold_line_style(BLACK.mix(0.08))
        .label_style(("sans-serif", 15))
        .x_label_formatter(&|&place| x.label(place))
        .y_label_formatter(&|&place| y.label(place))
        .x_desc(x_title)
        .y_desc(y_title)
        .draw()?;
    for (name, points, color) in curves {
        let placed = points.into_iter().map(|point| (x.place(point.0), y.place(point.1)));
        let shown = placed.filter(|point| up.contains(&point.1));
        let style = color.stroke_width(2);
        let series = chart.draw_series(LineSeries::new(shown, style))?;
        if !name.is_empty() {
            series.label(name).legend(move |(x, y)| PathElement::new([(x, y), (x + 18, y)], style));
        }
    }
    Ok(chart.configure_series_labels().position(legend).label_font(("sans-serif", 16)).draw()?)
}
