//! Maintenance windows: whether one is open, and until when that stays so.

use jiff::civil::{Date, Time};
use jiff::tz::TimeZone;
use jiff::{Timestamp, ToSpan};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::findings::Findings;
use crate::zone;

const TIME: &str = "^([01]?[0-9]|2[0-3]):[0-5][0-9]$";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct MaintenanceWindow {
    /// When it opens, as `HH:MM`.
    #[schemars(pattern(TIME))]
    pub start: String,
    /// When it closes. A time before `start` is on the next day.
    #[schemars(pattern(TIME))]
    pub end: String,
    /// An IANA name such as `Europe/Berlin`. Default: `UTC`.
    #[serde(default)]
    pub timezone: String,
    /// The days on which it opens, from 0 for Sunday to 6. Default: all.
    #[serde(default)]
    #[schemars(inner(range(min = 0, max = 6)))]
    pub days_of_week: Vec<i32>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Window {
    start: Time,
    end: Time,
    zone: TimeZone,
    days: Vec<i32>,
}

/// Where some windows stand at one moment.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Phase {
    pub open: bool,
    /// When an open window closes, or else the next one opens.
    pub until: Option<Timestamp>,
}

impl Window {
    /// Returns those that can be used.
    pub fn read_all(list: &str, windows: &[MaintenanceWindow], findings: &mut Findings) -> Vec<Self> {
        let read = |(index, window)| {
            Self::read(window).map_err(|(field, cause)| findings.refuse(format!("{list}[{index}].{field}"), cause)).ok()
        };
        windows.iter().enumerate().filter_map(read).collect()
    }

    /// An error is a field and what is wrong with it.
    fn read(window: &MaintenanceWindow) -> Result<Self, (&'static str, String)> {
        let time = |field, text: &str| {
            let parts = text.split_once(':').filter(|(hour, minute)| hour.len() <= 2 && minute.len() == 2);
            let time = parts.and_then(|(hour, minute)| Time::new(hour.parse().ok()?, minute.parse().ok()?, 0, 0).ok());
            time.ok_or_else(|| (field, format!("{text:?} is not a time; write HH:MM, from 00:00 to 23:59")))
        };
        let (start, end) = (time("start", &window.start)?, time("end", &window.end)?);
        if start == end {
            return Err((
                "end",
                "equals start, so the window never opens; for a whole day write 00:00 to 23:59".into(),
            ));
        }
        if let Some(day) = window.days_of_week.iter().find(|day| !(0..=6).contains(*day)) {
            return Err(("daysOfWeek", format!("{day} is not a day of the week; use 0 for Sunday to 6 for Saturday")));
        }
        let name = if window.timezone.is_empty() { "UTC" } else { &window.timezone };
        let zone = zone::named(name).map_err(|cause| ("timezone", cause))?;
        Ok(Self { start, end, zone, days: window.days_of_week.clone() })
    }

    /// Reads an annotation's `HH:MM-HH:MM [ZONE]`.
    pub fn parse(text: &str) -> Result<Self, String> {
        let (times, zone) = text.trim().split_once(' ').unwrap_or((text.trim(), ""));
        let (start, end) =
            times.split_once('-').ok_or("it is not a maintenance window; write it like 02:00-04:00 Europe/Berlin")?;
        let (start, end, timezone) = (start.into(), end.into(), zone.trim().into());
        Self::read(&MaintenanceWindow { start, end, timezone, days_of_week: Vec::new() }).map_err(|(_, cause)| cause)
    }

    /// The start and end of the opening that is under way, or else of the next.
    fn upcoming(&self, now: Timestamp) -> Option<(Timestamp, Timestamp)> {
        let yesterday = self.zone.to_datetime(now).date().yesterday().ok()?;
        let is_listed = |day: &Date| self.days.contains(&day.weekday().to_sunday_zero_offset().into());
        let days = yesterday.series(1.day()).take(9).filter(|day| self.days.is_empty() || is_listed(day));
        days.filter_map(|day| self.opening_on(day)).find(|(_, end)| *end > now)
    }

    fn opening_on(&self, day: Date) -> Option<(Timestamp, Timestamp)> {
        let last_day = if self.end < self.start { day.tomorrow().ok()? } else { day };
        let (from, to) = (day.to_datetime(self.start), last_day.to_datetime(self.end));
        let (start, end) = (zone::moment(&self.zone, from)?, zone::moment(&self.zone, to)?);
        // A window that is skipped whole still gets its length.
        Some((start, if end > start { end } else { start.checked_add(to.duration_since(from)).ok()? }))
    }
}

impl Phase {
    pub fn of<'a>(windows: impl IntoIterator<Item = &'a Window>, now: Timestamp) -> Self {
        let openings: Vec<_> = windows.into_iter().filter_map(|window| window.upcoming(now)).collect();
        match openings.iter().filter(|(start, _)| *start <= now).map(|(_, end)| *end).max() {
            Some(end) => Self { open: true, until: Some(end) },
            None => Self { open: false, until: openings.iter().map(|(start, _)| *start).min() },
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn phase(text: &str, days: &[i32], now: &str) -> String {
        let window = Window { days: days.into(), ..Window::parse(text).unwrap() };
        let Phase { open, until } = Phase::of([&window], format!("2026-{now}Z").parse().unwrap());
        format!("{} until {}", if open { "open" } else { "shut" }, until.unwrap().strftime("%m-%dT%H:%M"))
    }

    #[test]
    fn windows_open_and_close_on_time() {
        // All times are UTC. 1 March is a Sunday. Berlin skips 02:00 to 03:00 on 29 March, and repeats it on 25 October.
        for (case, text, days, now, want) in [
            ("before", "2:00-04:00", &[][..], "03-01T01:59", "shut until 03-01T02:00"),
            ("the start counts", "02:00-04:00", &[], "03-01T02:00", "open until 03-01T04:00"),
            ("the end does not", "02:00-04:00", &[], "03-01T04:00", "shut until 03-02T02:00"),
            ("a week ahead", "02:00-04:00", &[0], "03-01T04:00", "shut until 03-08T02:00"),
            ("past midnight", "23:00-01:00", &[0], "03-02T00:30", "open until 03-02T01:00"),
            ("the start's day counts", "23:00-01:00", &[0], "03-01T00:30", "shut until 03-01T23:00"),
            ("the zone's day counts", "02:00-04:00 Asia/Kolkata", &[1], "03-01T21:00", "open until 03-01T22:30"),
            ("skipped whole", "02:15-02:45 Europe/Berlin", &[], "03-29T00:59", "shut until 03-29T01:00"),
            ("skipped whole", "02:15-02:45 Europe/Berlin", &[], "03-29T01:00", "open until 03-29T01:30"),
            ("start skipped", "02:30-04:00 Europe/Berlin", &[], "03-29T01:00", "open until 03-29T02:00"),
            ("end skipped", "23:00-02:30 Europe/Berlin", &[], "03-29T00:00", "open until 03-29T01:00"),
            ("repeated", "02:00-02:30 Europe/Berlin", &[], "10-25T00:00", "open until 10-25T00:30"),
            ("opens once", "02:00-02:30 Europe/Berlin", &[], "10-25T01:10", "shut until 10-26T01:00"),
            ("an hour longer", "01:00-04:00 Europe/Berlin", &[], "10-24T23:00", "open until 10-25T03:00"),
            ("midnight skipped", "00:00-00:30 America/Havana", &[0], "03-08T05:00", "open until 03-08T05:30"),
        ] {
            assert_eq!(phase(text, days, now), want, "{case}");
        }
    }

    #[test]
    fn a_bad_window_gets_its_cause() {
        for (text, want) in [
            ("nightly", "write it like"),
            ("02:00-24:00", "\"24:00\" is not a time"),
            ("2:0-04:00", "\"2:0\" is not a time"),
            ("02:00-02:00", "never opens"),
            ("02:00-04:00 Berlin", "\"Berlin\" is no time zone"),
        ] {
            assert!(Window::parse(text).unwrap_err().contains(want), "{text}");
        }
    }

    #[test]
    fn a_fuzzed_window_has_a_next_change() {
        let now = "2026-03-29T00:59Z".parse().unwrap();
        holdfast_test_support::fuzz_text(&["02:15-02:45 Europe/Berlin", "23:00-1:00"], |text| {
            Window::parse(text).inspect(|window| assert!(Phase::of([window], now).until > Some(now))).is_ok()
        });
    }
}
