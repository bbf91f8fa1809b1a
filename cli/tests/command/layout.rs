use crate::sandbox::{Ran, Sandbox};

const EXAMPLE: &str =
    "func parse 100 hot\nfunc report 300 cold\nfunc eval 40 hot\nrun parse\nrun eval\npage 256\n";

const EXAMPLE_REPORT: &str = "\
source order: parse@0 report@112 eval@416
  footprint: 4 lines, 2 pages
with attributes: parse@0 eval@112 report@160
  footprint: 3 lines, 1 pages
";

fn layout(sandbox: &Sandbox, input: impl AsRef<[u8]>) -> Ran {
    sandbox.write("input", input);
    sandbox.shell("hakmem layout < input")
}

#[test]
fn hot_functions_move_together() {
    let sandbox = Sandbox::bare();
    assert_eq!(layout(&sandbox, EXAMPLE).exits(0).stdout, EXAMPLE_REPORT);
    assert_eq!(sandbox.shell("hakmem layout input").exits(0).stdout, EXAMPLE_REPORT);
    sandbox.shell("hakmem layout absent").exits(2).complains("cannot read absent");
}

#[test]
fn input_as_people_save_it_gives_the_same_report() {
    let sandbox = Sandbox::bare();
    let utf16 = format!("\u{feff}{EXAMPLE}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for input in [
        format!("\u{feff}{}", EXAMPLE.replace('\n', "\r\n")).into_bytes(),
        EXAMPLE.replace('\n', "\r").into_bytes(),
        EXAMPLE.replace(' ', " \t").replace('\n', "# why\n\n ").into_bytes(),
        EXAMPLE.replace("func", "FUNC").replace("hot", "Hot").into_bytes(),
        utf16,
    ] {
        assert_eq!(layout(&sandbox, input).exits(0).stdout, EXAMPLE_REPORT);
    }
}

#[test]
fn the_footprint_follows_the_geometry() {
    let sandbox = Sandbox::bare();
    for (input, footprint) in [
        ("line 128\nfunc a 129\nrun a", "2 lines, 1 pages"),
        ("line 128\nfunc a 128\nrun a", "1 lines, 1 pages"),
        ("page 16\nfunc a 33\nrun a", "1 lines, 3 pages"),
        ("func a 4080\nfunc straddles 17\nrun straddles", "2 lines, 2 pages"),
        ("func a 16\nfunc b 16\nrun a\nrun b", "1 lines, 1 pages"),
        ("func a 16\nrun a 0", "0 lines, 0 pages"),
        ("", "0 lines, 0 pages"),
    ] {
        layout(&sandbox, input).exits(0).prints(&format!("footprint: {footprint}\n"));
    }
}

#[test]
fn contradicted_attributes_get_notes_in_declaration_order() {
    let input = "func c 1 cold\nfunc u 1\nfunc h 1 hot\nfunc quiet 1 cold\nrun c\nrun c 4";
    let notes =
        "pages\nnote: c is marked cold but ran 5 times\nnote: h is marked hot but never ran\n";
    let ran =
        layout(&Sandbox::bare(), input).exits(0).prints("attributes: h@0 u@16 c@32 quiet@48\n");
    assert!(ran.stdout.ends_with(notes), "{}", ran.stdout);
}

#[test]
fn a_bad_directive_is_reported_and_skipped() {
    let sandbox = Sandbox::bare();
    for (directive, report, cause) in [
        ("func eval 8", "func eval: rejected", "duplicate"),
        ("func f 0", "func f: rejected", "the size '0'"),
        ("func f -5", "func f: rejected", "the size '-5'"),
        ("func f 18446744073709551616", "func f: rejected", "from 1 to"),
        ("func f", "func f: rejected", "expected func NAME SIZE"),
        ("func f 8 warm", "func f: unknown attribute warm", "hot or cold"),
        ("run f", "run: unknown function f", "no earlier func"),
        ("run report -1", "run report: rejected", "the count '-1'"),
        ("line 0", "line: rejected", "the size '0'"),
        ("page", "page: rejected", "expected page BYTES"),
        ("jump eval", "jump: unknown directive", "expected line, page"),
    ] {
        let ran = layout(&sandbox, format!("{EXAMPLE}{directive}\n")).exits(1);
        assert_eq!(ran.stdout, format!("{report}\n{EXAMPLE_REPORT}"));
        ran.complains("hakmem: line 7: ").complains(cause);
    }
}

#[test]
fn the_33rd_function_is_rejected() {
    let input: String = (1..=33).map(|n| format!("func f{n} 16\n")).collect();
    let ran = layout(&Sandbox::bare(), input).exits(1).complains("line 33: ").prints(" f32@496\n");
    assert!(ran.stdout.starts_with("func f33: rejected\nsource order"));
}

#[test]
fn huge_sizes_and_counts_are_exact() {
    let most = u64::MAX;
    let input =
        format!("line 1\nfunc a {most} cold\nfunc b {most}\nrun a {most}\nrun a {most}\nrun b");
    let twice = 2 * u128::from(most);
    let ran = layout(&Sandbox::bare(), input).exits(0).prints(&format!("footprint: {twice} lines"));
    ran.prints(&format!("ran {twice} times"));
}

fn with_binary() -> Sandbox {
    let sandbox = Sandbox::bare();
    sandbox.compile("sections.s", &["-shared", "-nostdlib", "-Wl,-T,sections.ld"], "libx.so");
    sandbox
}

fn profiled(sandbox: &Sandbox, costs: &str, options: &str) -> Ran {
    sandbox.write("profile", format!("events: Ir\n{costs}"));
    sandbox.shell(&format!("hakmem layout --elf libx.so --profile profile {options}"))
}

#[test]
fn a_real_binary_is_compared_with_one_that_ignores_its_attributes() {
    let sandbox = with_binary();
    let costs = "ob=/bin/app\nfn=idle\n0 5\ncob=???\ncfn=a_fast\ncalls=9 0\n0 90\n\
        ob=???\nfn=a_fast\n0 90\nfn=heap::free\n0 4\n";
    let ran = profiled(&sandbox, costs, "").exits(0);
    let ran = ran.prints("without attributes: a_fast@0 b_slow@32 c_filler");
    let ran =
        ran.prints("3 lines, 2 pages\nactual layout: a_fast@65536 heap::free@65568 idle@65600 ");
    assert_eq!(ran.stdout.matches('@').count(), 2 * 43);
    assert!(ran.stdout.ends_with("1 lines, 1 pages\nnote: idle is marked hot but never ran\n"));

    let table = profiled(&sandbox, costs, "--ran --profile profile").exits(0).stdout;
    let row: Vec<_> = table.lines().nth(1).unwrap().split_whitespace().collect();
    assert_eq!(row, ["65536", "32", "hot", "18", "180", "a_fast"]);
}

#[test]
fn functions_that_seldom_ran_can_be_left_out() {
    let costs = "fn=main\ncfn=a_fast\ncalls=9 0\n0 90\nfn=b_slow\n0 1\nfn=idle\n0 1\n";
    let expected = "\
without attributes: a_fast@0
  footprint: 1 lines, 1 pages
actual layout: a_fast@65536
  footprint: 1 lines, 1 pages
note: heap::free is marked hot but never ran
";
    assert_eq!(profiled(&with_binary(), costs, "--min-runs 9").exits(0).stdout, expected);
}

#[test]
fn instances_of_a_generic_function_need_mangled_names() {
    let sandbox = with_binary();
    profiled(&sandbox, "fn=heap::grow\n0 1\n", "").exits(2).complains("--demangle=no");
    let ran = profiled(&sandbox, "fn=_ZN4heap4grow17h0000000000000002E\n0 1\n", "--ran").exits(0);
    ran.prints(" 69664 ").prints("note: heap::grow is marked cold but ran 1 times");
}

#[test]
fn a_profile_or_binary_that_does_not_fit_is_refused() {
    let sandbox = with_binary();
    profiled(&sandbox, "ob=/bin/app\nfn=main\n0 1\n", "").exits(2).complains("no function of");
    profiled(&sandbox, "ob=/old/libx.so\nfn=gone\n0 1\n", "").exits(2).complains("has no gone");
    sandbox.shell("hakmem layout --elf profile --profile profile").exits(2).complains("not an ELF");
    sandbox.shell("strip libx.so").exits(0);
    profiled(&sandbox, "", "").exits(2).complains("was it stripped?");
}

/// As callgrind writes it, with `object` for the library.
fn whole_profile(object: &str) -> String {
    format!(
        "# callgrind format\ncreator: callgrind-3.19.0\nevents: Ir\nsummary: 111\n\n\
        ob=/bin/app\nfn=main\n0 1\nob=???\nfn=a_fast\n0 10\n\
        ob={object}\nfn=0x0000000000000040\n0 50\nfn=c_filler6\n0 50\n\ntotals: 111\n"
    )
}

fn report_on(sandbox: &Sandbox, profile: &str) -> Ran {
    sandbox.write("profile", profile);
    sandbox.shell("hakmem layout --elf libx.so --profile profile --ran")
}

#[test]
fn a_profile_that_has_lost_lines_is_refused() {
    let sandbox = with_binary();
    let whole = whole_profile("/lib/libx.so");
    report_on(&sandbox, &whole).exits(0);
    for length in (whole.find("ob=").unwrap()..whole.len() - 1).rev().step_by(3) {
        report_on(&sandbox, &whole[..length]).exits(2).complains("cut short");
    }
    report_on(&sandbox, &whole.replace("fn=a_fast\n0 10\n", ""))
        .exits(2)
        .complains("add up to 101");
}

#[test]
fn a_renamed_binary_is_known_by_its_functions() {
    let sandbox = with_binary();
    let expected = report_on(&sandbox, &whole_profile("/lib/libx.so")).prints("c_filler6").stdout;
    let renamed = whole_profile("/lib/liby.so.1");
    assert_eq!(report_on(&sandbox, &renamed).complains("/lib/liby.so.1").stdout, expected);
    let other_build = renamed.replace("0x0000000000000040", "gone");
    report_on(&sandbox, &other_build).exits(2).complains("which object");
    let twice = renamed.replace("fn=main", "fn=c_filler8");
    report_on(&sandbox, &twice).exits(2).complains("/bin/app, /lib/liby.so.1");
}

#[test]
fn a_profile_of_a_stripped_copy_is_refused() {
    let profile = whole_profile("/lib/libx.so").replace("0000000000000040", "0000000000011100");
    report_on(&with_binary(), &profile).exits(2).complains("stripped");
}
