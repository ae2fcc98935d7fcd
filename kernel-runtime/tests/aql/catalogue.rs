//! Reading catalogues, resolving names and evaluating formulas.

use std::fs;

use kernel_runtime::gpu::aql::*;

use crate::support::*;

#[test]
fn names_take_an_optional_instance() {
    let catalogue = Catalogue::builtin(gfx90a());
    assert!(catalogue.is_builtin());
    let instances = |name| -> Vec<_> {
        catalogue.metric(name).unwrap().counters()[0].events().map(Event::instance).collect()
    };
    assert_eq!(instances("TCC_HIT"), (0..32).collect::<Vec<_>>());
    assert_eq!(instances("TCC_HIT[23]"), [23]);
    assert_eq!(instances("SQ_WAVES[0]"), [0]);
    for (name, expected) in [
        ("TCC_HIT[32]", "`TCC_HIT[32]`: block TCC has instances 0 to 31"),
        ("TCC_HIT[4294967295]", "instances 0 to 31"),
        ("TCC_HIT[-1]", "expected an instance number at `-1]`"),
        ("TCC_HIT[1", "expected `]`"),
        ("TCC_HIT+1", "expected nothing more at `+1`"),
        ("L2CacheHit[0]", "is derived"),
        ("", "expected a name"),
        ("FETCH_SIZE", "no counter `FETCH_SIZE` in the built-in subset"),
        ("tcc_hit", "did you mean `TCC_HIT`?"),
        ("SQ_WAVSE[0]", "did you mean `SQ_WAVES`?"),
    ] {
        assert_error(catalogue.metric(name), expected);
    }
    let far = catalogue.metric("BANANAS");
    assert!(matches!(far, Err(Error::UnknownCounter { suggestion: None, .. })));
}

#[test]
fn a_file_gives_each_chip_its_own_definition() {
    let text = "
rocprofiler-sdk:
  counters:
  - name: BUSY
    description: Cycles.
    properties: []
    definitions:
    - {architectures: [gfx908, gfx90a], block: TA, event: 15}
    - {architectures: [gfx942], block: TA, event: 13}
";
    let older_layout = "
schema-version: 1
BUSY:
  description: Cycles.
  architectures:
    gfx908/gfx90a: {block: TA, event: 15}
    gfx942: {block: TA, event: 13}
";
    let windows = text.replace('\n', "\r\n");
    let utf16 = format!("\u{feff}{windows}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let file = tempfile::NamedTempFile::new().unwrap();
    let marked = format!("\u{feff}{windows}").into_bytes();
    for contents in [text.into(), older_layout.into(), marked, utf16] {
        fs::write(&file, contents).unwrap();
        for (gpu, id) in [(gfx90a(), 15), (gfx942(), 13)] {
            let metric = Catalogue::from_path(gpu, &file).unwrap().metric("BUSY").unwrap();
            assert_eq!(metric.description(), "Cycles.");
            assert_eq!(metric.counters()[0].events().next().unwrap().id(), id);
        }
    }
}

#[test]
fn scalars_that_look_like_numbers_are_text_in_both_layouts() {
    for (scalar, value) in [("64", 64.0), ("2.5", 2.5), ("1e-3", 0.001), ("-1", -1.0)] {
        let current = yaml([("A", format!("expression: {scalar}"))]);
        let older =
            format!("A: {{description: 7, architectures: {{gfx90a: {{expression: {scalar}}}}}}}");
        for text in [current, older] {
            let metric = Catalogue::from_yaml(gfx90a(), &text).unwrap().metric("A").unwrap();
            assert_eq!(metric.evaluate(&Samples::new(gfx90a())).unwrap(), [value], "{text}");
        }
    }
}

#[test]
fn one_anchor_may_serve_every_counter() {
    let mut text = String::from("chips: &chips [gfx90a]\nrocprofiler-sdk:\n  counters:\n");
    for n in 0..1000 {
        let definition = "{architectures: *chips, block: SQ, event: 4}";
        text += &format!("  - {{name: C{n}, definitions: [{definition}]}}\n");
    }
    let catalogue = Catalogue::from_yaml(gfx90a(), &text).unwrap();
    assert_eq!((catalogue.names().count(), catalogue.is_builtin()), (1000, false));
}

#[test]
fn malformed_and_huge_catalogues_are_errors() {
    let mut aliases = String::from("a0: &a0 [x, x, x, x, x, x, x, x]\n");
    for level in 1..30 {
        let below = vec![format!("*a{}", level - 1); 8].join(", ");
        aliases += &format!("a{level}: &a{level} [{below}]\n");
    }
    let good = ("A", "block: SQ, event: 4");
    for (text, expected) in [
        (String::new(), "counter catalogue: "),
        ("counters: []".into(), "rocprofiler-sdk"),
        ("rocprofiler-sdk:\n  counters: [".into(), "line 2"),
        (yaml([("A", "block: SQ, event: -4")]), "line 6"),
        ("A:\n  architectures:\n    gfx90a: {event: four}".into(), "line 3"),
        (yaml([("A", "block: SQ")]), "`A` needs either block and event, or expression"),
        (yaml([good, ("A", "block: SQ, event: 5")]), "`A` has two definitions for gfx90a"),
        (yaml([good]).replace("architectures", "chips"), "`A` needs architectures"),
        (yaml([good]).replace("gfx90a", "gfx908"), "no counter for gfx90a"),
        (yaml([good]).replace("version: 1", "version: 2"), "schema version is 2"),
        (yaml([good]) + &"#".repeat(4 << 20), "limit of 4 MiB"),
        (format!("a: {}", "[".repeat(100_000)), "counter catalogue: "),
        (aliases + &yaml([good]), "too many entries, levels or aliases"),
    ] {
        assert_error(Catalogue::from_yaml(gfx90a(), &text), expected);
    }

    let file = tempfile::NamedTempFile::new().unwrap();
    file.as_file().set_len(64 << 20).unwrap();
    assert_error(Catalogue::from_path(gfx90a(), &file), "limit of 4 MiB");
    assert_error(Catalogue::from_path(gfx90a(), "absent.yaml"), "catalogue absent.yaml: ");
}

#[test]
fn a_bad_entry_spoils_only_the_metrics_that_use_it() {
    let deep = format!("{}1{}", "(".repeat(5000), ")".repeat(5000));
    let cases = [
        ("SQ_99999", "block SQ has events 0 to 327, not 99999"),
        ("GL2C_1", "block `GL2C` is not one of CPC"),
        ("1 + Loop", "circular: Bad -> Loop -> Bad"),
        ("Absent * 2", "refers to `Absent`"),
        ("(SQ_4", "expected `)` at the end"),
        ("1e-", "refers to `1e`"),
        ("SQ_4 SQ_4", "expected nothing more"),
        ("2 × SQ_4", "at `× SQ_4`"),
        ("reduce(SQ_4, median)", "expected sum or avr or min or max"),
        ("sqrt(SQ_4)", "`sqrt` is neither"),
        ("accumulate(TCC_1, LOW_RES)", "only SQ accumulates"),
        (&deep, "nest more than 64 deep"),
    ];
    for (formula, expected) in cases {
        let events = [("SQ", 4), ("SQ", 99999), ("GL2C", 1), ("TCC", 1)];
        let catalogue = catalogue(gfx90a(), &events, &[("Bad", formula), ("Loop", "Bad")]);
        assert_error(catalogue.metric("Bad"), expected);
        assert_eq!(catalogue.metric("SQ_4").unwrap().counters().len(), 1);
    }
}

#[test]
fn formulas_that_keep_doubling_are_cut_short() {
    let levels = (1..50).map(|n| (format!("M{n}"), format!("expression: M{0} + M{0}", n - 1)));
    let text = yaml(levels.chain([("M0".into(), "expression: '1'".into())]));
    assert_error(Catalogue::from_yaml(gfx90a(), &text).unwrap().metric("M49"), "expands to more");
}

/// Evaluates on two engines, where `SQ_4` is 0 and 1, `SQ_5` is 2 and 3, and `GRBM_0` is 4.
fn evaluate(formula: &str) -> Result<Vec<f64>, Error> {
    let gpu = gfx90a().with_topology(Topology::new(1, 2, 20, 1)).unwrap();
    let events = [("SQ", 4), ("SQ", 5), ("GRBM", 0), ("TCC", 1), ("TD", 1)];
    let catalogue = catalogue(gpu, &events, &[("M", formula), ("Both", "SQ_4 + SQ_5")]);
    let metrics = catalogue.metrics(["SQ_4", "SQ_5", "GRBM_0", "TCC_1"]).unwrap();
    let samples = numbered_samples(&CounterSet::new(gpu, &metrics).unwrap());
    catalogue.metric("M").unwrap().evaluate(&samples)
}

#[test]
fn formulas_follow_arithmetic() {
    for (formula, expected) in [
        ("10 - 3 - 2 * 1.5", &[4.0][..]),
        ("24 / 4 / -(1 + 1)", &[-3.0]),
        ("2.5e-1 * 4E+0 - 1e1-1", &[-10.0]),
        ("Both * 10", &[20.0, 40.0]),
        ("GRBM_0 - SQ_5", &[2.0, 1.0]),
        ("SQ_5 / SQ_4", &[0.0, 3.0]),
        ("reduce(Both, sum)", &[6.0]),
        ("reduce(SQ_5, avr)", &[2.5]),
        ("10 * reduce(SQ_5, max) + reduce(SQ_5, min)", &[32.0]),
        ("TCC_1[3]", &[8.0]),
        ("simd_count / simd_per_cu", &[20.0]),
        ("cu_per_simd_array", &[10.0]),
        ("wave_front_size * array_count / simd_arrays_per_engine", &[128.0]),
    ] {
        assert_eq!(evaluate(formula).unwrap(), expected, "{formula}");
    }
    assert_error(evaluate("SQ_4 + TCC_1"), "reduce them first");
    assert_error(evaluate("TD_1"), "`M` needs counter `TD_1`");
}

#[test]
fn the_hit_rate_comes_from_passes_merged() {
    let gpu = gfx942();
    let metric = Catalogue::builtin(gpu).metric("L2CacheHit").unwrap();
    let names: Vec<_> = metric.counters().iter().map(Counter::name).collect();
    assert_eq!(names, ["TCC_HIT", "TCC_MISS"]);

    let mut samples = Samples::new(gpu);
    for (name, count) in [("TCC_HIT", 3_u64 << 33), ("TCC_MISS", 1 << 33)] {
        assert_error(metric.evaluate(&samples), name);
        let output = count.to_le_bytes().repeat(8 * 16);
        samples.merge(builtin_set(gpu, &[name]).decode(&output).unwrap()).unwrap();
    }
    assert_eq!(metric.evaluate(&samples).unwrap(), [75.0]);
    assert_error(samples.merge(Samples::new(gfx90a())), "this is for gfx90a");
    assert_error(metric.evaluate(&Samples::new(gfx90a())), "this is for gfx942");
}
