//! Reads lines of a user, an item and a rating, and numbers the users and the items.

use std::collections::HashMap;

#[derive(Clone, Copy)]
pub struct Rating {
    pub user: usize,
    pub item: usize,
    pub stars: f32,
}

pub struct Ratings<'t> {
    pub list: Vec<Rating>,
    /// What the file calls each.
    pub users: Vec<&'t str>,
    pub items: Vec<&'t str>,
}

impl<'t> Ratings<'t> {
    /// Fields are parted by commas or tabs, and any after the third are ignored. The first line may be a header.
    pub fn parse(text: &'t str) -> Result<Self, String> {
        let (mut list, mut numbers, mut names) =
            (Vec::new(), [HashMap::new(), HashMap::new()], [Vec::new(), Vec::new()]);
        let lines = text.trim_start_matches('\u{feff}').lines().zip(1..);
        for (nth, (line, number)) in lines.filter(|it| !it.0.trim().is_empty()).enumerate() {
            let fields: Vec<_> =
                line.split([',', '\t']).map(|field| field.trim().trim_matches('"')).collect();
            let &[user, item, stars, ..] = &fields[..] else {
                return Err(format!(
                    "line {number} needs a user, an item and a rating, with commas or tabs between"
                ));
            };
            let stars = match stars.parse::<f32>() {
                Ok(stars) if (0.0..=10.0).contains(&stars) => stars,
                Err(_) if nth == 0 => continue,
                _ => {
                    return Err(format!(
                        "line {number} has {stars:?} for a rating, which must be from 0 to 10"
                    ));
                }
            };
            let [user, item] = [(0, user), (1, item)].map(|(kind, name)| {
                *numbers[kind].entry(name).or_insert_with(|| {
                    names[kind].push(name);
                    names[kind].len() - 1
                })
            });
            list.push(Rating { user, item, stars });
        }
        let [users, items] = names;
        Ok(Self { list, users, items })
    }
}
