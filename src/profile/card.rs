//! Facts about known GPU models.

use super::Size;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Card {
    /// As it appears in the name that the driver reports.
    pub model: &'static str,
    pub capability: f64,
    /// `None` for a model that is sold with more than one amount.
    pub memory: Option<Size>,
}

const fn card(model: &'static str, capability: f64, gigabytes: u64) -> Card {
    let memory = if gigabytes == 0 { None } else { Some(Size::from_megabytes(gigabytes * 1024)) };
    Card { model, capability, memory }
}

const CARDS: &[Card] = &[
    card("P100", 6.0, 0),
    card("GTX 1080", 6.1, 8),
    card("GTX 1080 Ti", 6.1, 11),
    card("V100", 7.0, 0),
    card("T4", 7.5, 16),
    card("RTX 2080 Ti", 7.5, 11),
    card("A30", 8.0, 24),
    card("A100", 8.0, 0),
    card("A10", 8.6, 24),
    card("A40", 8.6, 48),
    card("L4", 8.9, 24),
    card("L40", 8.9, 48),
    card("L40S", 8.9, 48),
    card("H100", 9.0, 0),
    card("H200", 9.0, 141),
];

impl Card {
    /// Finds `GTX 1080` from `gtx1080` or `NVIDIA GeForce GTX 1080`.
    pub fn named(model: &str) -> Option<Self> {
        let squeeze = |name: &str| name.to_lowercase().replace([' ', '-', '_'], "");
        let brands = ["nvidia", "tesla", "geforce"];
        let wanted = brands.iter().fold(squeeze(model), |name, brand| name.replace(brand, ""));
        CARDS.iter().find(|card| squeeze(card.model) == wanted).copied()
    }
}
