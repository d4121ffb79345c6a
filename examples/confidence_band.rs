//! An enzyme's rate against its substrate, with a 95% band for the true curve. It draws `band.svg`, or the
//! file that is given as the argument.

use plotters::prelude::*;
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use rand_distr::StandardNormal;
use talweg::Model;
use talweg::formula::fit_curve;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(1);
    let x = Vec::from_iter((1..=24).map(|i| f64::from(i) / 4.0));
    let y = Vec::from_iter(
        x.iter().map(|x| 8.0 * x / (1.5 + x) + 0.5 * rng.sample::<f64, _>(StandardNormal)),
    );

    let fit = fit_curve(&x, &y, [1.0, 1.0], |[top, half], [x]| top * x / (half + x))?;
    println!("top rate {:.2} ± {:.2}, for a true 8", fit.params[0], fit.errors[0]);
    println!("half-way point {:.2} ± {:.2}, for a true 1.5", fit.params[1], fit.errors[1]);

    // The fitted curve, moved by so many of its own standard errors.
    let curve = |errors: f64| -> talweg::Result<Vec<_>> {
        let point = |x: f64| {
            Ok((
                x,
                fit.curve.predict_one([x])?
                    + errors * fit.covariance.prediction_error(&fit.curve, [x])?,
            ))
        };
        (0..=100).map(|i| point(f64::from(i) / 10.0)).collect()
    };
    let errors = fit.covariance.critical_value(0.95)?;
    let band = Vec::from_iter(curve(errors)?.into_iter().chain(curve(-errors)?.into_iter().rev()));

    let file = std::env::args_os().nth(1).unwrap_or("band.svg".into());
    let page = SVGBackend::new(&file, (720, 400)).into_drawing_area();
    page.fill(&WHITE)?;
    let mut chart = ChartBuilder::on(&page)
        .margin(16)
        .set_left_and_bottom_label_area_size(48)
        .build_cartesian_2d(0.0..10.0, 0.0..8.0)?;
    chart
        .configure_mesh()
        .disable_mesh()
        .label_style(("sans-serif", 15))
        .x_desc("substrate")
        .y_desc("rate")
        .draw()?;
    let blue = RGBColor(0, 114, 178);
    chart.draw_series([Polygon::new(band, blue.mix(0.2))])?;
    chart.draw_series(LineSeries::new(curve(0.0)?, blue.stroke_width(2)))?;
    chart.draw_series(x.iter().zip(&y).map(|(&x, &y)| Circle::new((x, y), 3, BLACK.filled())))?;
    Ok(page.present()?)
}
