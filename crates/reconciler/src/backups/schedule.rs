//! Cron times in a time zone.

use chrono::{Datelike, NaiveDate, Timelike};
use croner::Cron;
use croner::parser::{CronParser, Seconds};
use holdfast_runtime::zone;
use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;

#[derive(Clone, Debug, PartialEq)]
pub struct Schedule {
    pub text: String,
    pub zone_name: String,
    cron: Cron,
    zone: TimeZone,
}

impl Schedule {
    /// An error is a field and what is wrong with it.
    pub fn read(text: &str, zone_name: &str) -> Result<Self, (&'static str, String)> {
        let zone = zone::named(zone_name).map_err(|cause| ("timeZone", cause))?;
        let refuse = |cause: &str| {
            let remedy = "write minute, hour, day, month and weekday, such as \"0 2 * * *\"";
            ("schedule", format!("{text:?} is no schedule ({cause}); {remedy}"))
        };
        if text.len() > 200 || !text.is_ascii() {
            return Err(refuse("it takes up to 200 ASCII characters"));
        }
        // Kubernetes' own CronJobs take `5/15` too.
        let parser = CronParser::builder().seconds(Seconds::Disallowed).sloppy_ranges(true).build();
        let cron = parser.parse(text).map_err(|error| refuse(error.to_string().trim_end_matches('.')))?;
        let schedule = Self { text: text.into(), zone_name: zone_name.into(), cron, zone };
        schedule.after(Timestamp::UNIX_EPOCH).ok_or_else(|| refuse("that day never comes"))?;
        Ok(schedule)
    }

    /// The first of its times after `time`.
    pub fn after(&self, time: Timestamp) -> Option<Timestamp> {
        let civil = self.zone.to_datetime(time);
        let mut cursor = NaiveDate::from_ymd_opt(civil.year().into(), civil.month() as u32, civil.day() as u32)?
            .and_hms_opt(civil.hour() as u32, civil.minute() as u32, 0)?;
        // While an hour repeats, its times have passed already.
        loop {
            cursor = self.cron.find_next_occurrence(&cursor, false).ok()?;
            let (year, month, day) = (cursor.year().try_into().ok()?, cursor.month() as i8, cursor.day() as i8);
            let civil = DateTime::new(year, month, day, cursor.hour() as i8, cursor.minute() as i8, 0, 0).ok()?;
            let moment = zone::moment(&self.zone, civil)?;
            if moment > time {
                return Some(moment);
            }
        }
    }
}
