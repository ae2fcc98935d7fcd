//! Times `kernels::math`, called from plain Rust, against the standard library.

use std::hint::black_box;
use std::time::Duration;

use benches::report::{Row, Table};
use benches::timing::{self, Entry};
use clap::Parser;
use kernels::math;

const ELEMENTS: usize = 1024;

/// Times each function of `kernels::math` that std has too, in a plain loop.
#[derive(Parser)]
struct Arguments {
    /// Milliseconds for each contender on each function
    #[arg(long, default_value_t = 50, value_name = "MS")]
    time: u64,
}

fn entry<'a, T: Copy>(function: impl Fn(T) -> T + 'a) -> Entry<'a, [Vec<T>; 2]> {
    Entry::new(move |[x, y]: &mut [Vec<T>; 2]| {
        y.iter_mut().zip(&*x).for_each(|(y, &x)| *y = function(x))
    })
}

/// Each function, on arguments from a range of its own.
macro_rules! race {
    ($table:ident, $time:ident, $ty:ident) => {
        let (exponent, power): ($ty, i32) = black_box((1.7, 5));
        let functions = [
            ("exp", -10.0, entry(math::exp), entry($ty::exp)),
            ("exp2", -10.0, entry(math::exp2), entry($ty::exp2)),
            ("exp_m1", -10.0, entry(math::exp_m1), entry($ty::exp_m1)),
            ("ln", 0.0, entry(math::ln), entry($ty::ln)),
            ("ln_1p", 0.0, entry(math::ln_1p), entry($ty::ln_1p)),
            ("sin", -10.0, entry(math::sin), entry($ty::sin)),
            ("cos", -10.0, entry(math::cos), entry($ty::cos)),
            ("tanh", -10.0, entry(math::tanh), entry($ty::tanh)),
            ("powf", 0.0, entry(|x| math::powf(x, exponent)), entry(|x: $ty| x.powf(exponent))),
            ("powi", -10.0, entry(|x| math::powi(x, power)), entry(|x: $ty| x.powi(power))),
        ];
        for (name, least, mut ours, mut theirs) in functions {
            let mut rng = fastrand::Rng::with_seed(1);
            let x: Vec<$ty> = (0..ELEMENTS).map(|_| least + (10.0 - least) * rng.$ty()).collect();
            timing::race(&mut [x.clone(), x], [&mut ours, &mut theirs], $time);
            let [ours, theirs] = [ours, theirs].map(|it| 1e3 * it.giga_rate(ELEMENTS as f64));
            let case = format!("{}::{name}", stringify!($ty));
            $table.push(Row { case, ours, peers: vec![Some(theirs)], peak: None });
        }
    };
}

fn main() {
    let time = Duration::from_millis(Arguments::parse().time);
    println!("{}", kernels::cpu::model());
    let mut table = Table::start("Millions of elements a second".into(), vec!["std"], 14);
    race!(table, time, f32);
    race!(table, time, f64);
    table.print_summary();
}
