use super::*;

fn host(number: u32) -> String {
    format!("m{number}")
}

/// A number, and then: `a` an arbiter, `n` no vote, `p` priority 0, `b` bypassed, `-` not wanted, `!` down, `~` joining.
fn seat(word: &str) -> MemberConfig {
    let number = word.trim_end_matches(|mark: char| !mark.is_ascii_digit()).parse().unwrap();
    let (arbiter, votes, bypassed) = (word.contains('a'), !word.contains('n'), word.contains('b'));
    let priority = if word.contains('p') { 0.0 } else { 1.0 };
    MemberConfig { id: number, host: host(number), arbiter, votes, priority, bypassed, ..MemberConfig::default() }
        .normalized()
}

fn seats(words: &str) -> Vec<MemberConfig> {
    words.split(' ').map(seat).collect()
}

/// The first seat is the primary's.
fn set(current: &str, listed: &str) -> Set {
    let health = |word: &str| match word.chars().last() {
        Some('!') => Health::Down,
        Some('~') => Health::Joining,
        _ => Health::Healthy,
    };
    Set {
        me: seats(current).remove(0).host,
        seats: seats(current),
        listed: listed.split(' ').map(|word| Listed { seat: seat(word), wanted: !word.contains('-') }).collect(),
        health: current.split(' ').map(|word| (seat(word).host, health(word))).collect(),
    }
}

#[test]
fn the_primary_takes_one_safe_step() {
    let to = |words| Next::Reconfigure(seats(words));
    for (case, current, listed, want) in [
        ("at rest", "0 1 2!", "0 1 2", Next::Settled),
        ("newcomers join without a vote", "0 1 2", "0 1 2 3 4", to("0 1 2 3n 4n")),
        ("a vote waits for the copy", "0 1 2 3n~ 4n!", "0 1 2 3 4", Next::Wait),
        ("one vote at a time", "0 1 2 3n 4n", "0 1 2 3 4", to("0 1 2 3 4n")),
        ("one leaver at a time", "0 1 2 3 4", "0 1 2 3- 4-", to("0 1 2 4")),
        ("the unhealthy leave first", "0 1 2 3 4!", "0 1 2 3- 4-", to("0 1 2 3")),
        ("a leaver that the majority needs stays", "0 1! 2", "0 1 2-", Next::Wait),
        ("a leaver that commits need stays", "0 1 2! 3 100a", "0 1 2 3- 100a", Next::Wait),
        ("a leaver waits for its replacement", "0 1 2 3n~", "0 1 2- 3", Next::Wait),
        ("but not for one that is down", "0 1 2 3n!", "0 1 2- 3", to("0 1 3n")),
        ("an unknown host goes", "0 1 2 9n", "0 1 2", to("0 1 2")),
        ("an unknown primary changes nothing", "9 1 2", "0 1 2", Next::Stranger),
        ("a leaving primary hands over", "2 0! 1", "0 1 2-", Next::HandOver(seat("1"))),
        ("so does one that lost its priority", "0 1 2", "0p 1 2", Next::HandOver(seat("1"))),
        ("once it has a successor", "0 1n", "0- 1", to("0 1")),
        ("an eighth vote needs room", "0 1 2 3 4 5 6 7n", "0 1 2 3 4 5 6n 7", to("0 1 2 3 4 5 6n 7n")),
        ("an arbiter is added with its vote", "0 1", "0 1 100a", to("0 1 100a")),
        ("but not to a lone voter", "0 1n~", "0 1 100a", Next::Wait),
        ("unless it is to stay alone", "0 1n", "0 1n 100a", to("0 1n 100a")),
        ("not beside a silent one", "0 1 2 100a!", "0 1 2 100a 101a", Next::Wait),
        ("beside an arbiter, priority follows the vote", "0 1n 100a", "0 1 100a", to("0 1p 100a")),
        ("priorities come back after a switchover", "1 0 2p", "0 1 2", to("1 0 2")),
        ("the bypassed stay so while away", "0 1 2nb! 3nb~", "0 1 2 3", Next::Wait),
        ("and vote once they have caught up", "0 1 2nb 3nb!", "0 1 2 3", to("0 1 2 3nb")),
    ] {
        assert_eq!(next(&set(current, listed)), want, "{case}");
    }
}

#[test]
fn the_first_configuration_names_everyone_with_an_id_that_fits() {
    let listed = set("0", "1000p 1001 0 2- 100a").listed;
    assert_eq!(bootstrap_member(&listed), Some(host(1001)));
    assert_eq!(initial_members(&listed).iter().map(|seat| seat.id).collect::<Vec<_>>(), [1, 2, 0, 100]);
}

#[test]
fn a_recovery_leaves_the_vote_to_the_survivors() {
    let set = set("3 4n 0! 1! 2! 100a!", "0");
    assert_eq!(set.answering_voters(), (1, 5));
    assert_eq!(set.recovery(&["m4"].into()), seats("3 4 0nb 1nb 2nb"));
}

#[test]
fn a_majority_without_a_candidate_needs_a_recovery_too() {
    for (current, want) in [("0 1~ 2!", true), ("0 1! 2!", false), ("0p 1p 2 3! 4!", true), ("0p 1! 100a", false)] {
        assert_eq!(set(current, "0").can_elect(), want, "{current}");
    }
    let mut set = set("2p 3p 4p 0! 1!", "0");
    assert!(!set.can_elect());
    set.seats = set.recovery(&["m3", "m4"].into());
    assert!(set.can_elect());
}

#[test]
fn a_switchover_leaves_one_candidate() {
    assert_eq!(set("0 1 2p 100a", "0").favouring(&seat("2")), seats("0 1p 2 100a"));
}

fn random_list(random: &mut fastrand::Rng) -> Vec<Listed> {
    let horizon = random.choice([None, Some("inside"), Some("outside")]).unwrap();
    let (first, mut room) = (random.usize(..12), MAX_VOTERS);
    let mut numbers = [0, 1, 2, 3, 4, 5, 6, 7, 1000, 1001, 1002, 2000];
    numbers.swap(0, first);
    let holders = numbers.map(|number| seat(&number.to_string()));
    let mut listed = Vec::new();
    for (index, mut seat) in holders.into_iter().chain([seat("100a")]).enumerate() {
        let has_company = !seat.arbiter || (1..MAX_VOTERS - 1).contains(&room);
        let wanted = index == 0 || random.bool() && has_company;
        seat.votes = index == 0 || seat.arbiter || room > 0 && random.u8(..5) > 0;
        seat.priority = f64::from(random.u8(u8::from(index == 0)..3));
        seat.horizons = horizon.iter().map(|name| (name.to_string(), format!("{name}-{}", seat.host))).collect();
        room -= usize::from(wanted && seat.votes);
        listed.push(Listed { seat, wanted });
    }
    listed
}

/// What a server demands of a new configuration, and what keeps the set alive.
fn check(set: &Set, new: &[MemberConfig], seed: u64) {
    let hosts = |seats: &[MemberConfig]| voters(seats).map(|seat| seat.host.clone()).collect::<BTreeSet<_>>();
    let (before, after) = (hosts(&set.seats), hosts(new));
    assert!(before.symmetric_difference(&after).count() <= 1 && after.len() <= MAX_VOTERS, "seed {seed}");
    assert!(voters(new).filter(|seat| set.is_healthy(seat)).count() * 2 > after.len(), "seed {seed}");
    assert!(new.iter().any(|seat| seat.host == set.me && seat.is_electable()), "seed {seed}");
    assert_eq!(new.iter().map(|seat| seat.id).collect::<BTreeSet<_>>().len(), new.len(), "seed {seed}");
    for seat in new {
        assert!(seat.id <= MAX_ID && *seat == seat.clone().normalized(), "seed {seed}");
        assert!(seat.horizons.keys().eq(new[0].horizons.keys()), "seed {seed}");
        assert!(set.seats.iter().all(|old| (old.id == seat.id) == (old.host == seat.host)), "seed {seed}");
        assert!(!seat.votes || seat.arbiter || before.contains(&seat.host) || set.is_healthy(seat), "seed {seed}");
    }
}

#[test]
fn any_list_is_reached_by_valid_steps_once_members_are_healthy() {
    for seed in 0..300 {
        let mut random = fastrand::Rng::with_seed(seed);
        let listed = random_list(&mut random);
        let mut set = Set {
            me: bootstrap_member(&listed).unwrap(),
            seats: initial_members(&listed),
            listed,
            health: BTreeMap::new(),
        };
        for step in 0..80 {
            let is_stormy = step < 40;
            if is_stormy && step % 8 == 0 {
                set.listed = random_list(&mut random);
            }
            let mut health = |seat: &MemberConfig| match random.u8(..6) {
                0 if is_stormy && seat.host != set.me => Health::Down,
                1 if is_stormy && seat.host != set.me => Health::Joining,
                _ => Health::Healthy,
            };
            set.health = set.seats.iter().map(|seat| (seat.host.clone(), health(seat))).collect();
            match next(&set) {
                Next::Reconfigure(seats) => {
                    check(&set, &seats, seed);
                    set.seats = seats;
                }
                Next::HandOver(successor) => (set.seats, set.me) = (set.favouring(&successor), successor.host),
                _ => {}
            }
        }
        assert_eq!(next(&set), Next::Settled, "seed {seed}: {set:#?}");
    }
}
