//! Porter's stemmer for English (1980), with the departures that NLTK makes by default. Those are
//! what `rouge-score` and TorchMetrics run.

/// Words that the rules get wrong, and their stems.
const IRREGULAR: [(&str, &str); 15] = [
    ("canning", "canning"),
    ("cannings", "canning"),
    ("dying", "die"),
    ("exceed", "exceed"),
    ("howe", "howe"),
    ("inning", "inning"),
    ("innings", "inning"),
    ("lying", "lie"),
    ("news", "news"),
    ("outing", "outing"),
    ("outings", "outing"),
    ("proceed", "proceed"),
    ("skies", "sky"),
    ("succeed", "succeed"),
    ("tying", "tie"),
];

/// In each step only the first suffix that fits is tried.
const DOUBLE_SUFFIXES: [(&str, &str); 20] = [
    ("ational", "ate"),
    ("tional", "tion"),
    ("enci", "ence"),
    ("anci", "ance"),
    ("izer", "ize"),
    ("bli", "ble"),
    ("entli", "ent"),
    ("eli", "e"),
    ("ousli", "ous"),
    ("ization", "ize"),
    ("ation", "ate"),
    ("ator", "ate"),
    ("alism", "al"),
    ("iveness", "ive"),
    ("fulness", "ful"),
    ("ousness", "ous"),
    ("aliti", "al"),
    ("iviti", "ive"),
    ("biliti", "ble"),
    ("fulli", "ful"),
];
const DERIVATIONS: [(&str, &str); 7] = [
    ("icate", "ic"),
    ("ative", ""),
    ("alize", "al"),
    ("iciti", "ic"),
    ("ical", "ic"),
    ("ful", ""),
    ("ness", ""),
];
const SINGLE_SUFFIXES: [&str; 19] = [
    "al", "ance", "ence", "er", "ic", "able", "ible", "ant", "ement", "ment", "ent", "ion", "ou",
    "ism", "ate", "iti", "ous", "ive", "ize",
];

/// The stem of a word of more than three ASCII characters, in lower case.
pub(super) fn stem(word: &str) -> String {
    if let Some((_, stem)) = IRREGULAR.iter().find(|(form, _)| *form == word) {
        return (*stem).to_owned();
    }
    let mut word = word.to_owned();
    plural(&mut word);
    participle(&mut word);
    if word.strip_suffix('y').is_some_and(|stem| stem.len() > 1 && ends_in_consonant(stem)) {
        replace(&mut word, "y", "i");
    }
    replace_first(&mut word, &[("alli", "al")]);
    // The l of "logi" counts toward the stem, so that "geology" goes with "geological".
    if word.ends_with("logi") {
        replace_first(&mut word, &[("ogi", "og")]);
    }
    replace_first(&mut word, &DOUBLE_SUFFIXES);
    replace_first(&mut word, &DERIVATIONS);
    ending(&mut word);
    word
}

fn plural(word: &mut String) {
    let ies = if word.len() == 4 { "ie" } else { "i" };
    let rules = [("sses", "ss"), ("ies", ies), ("ss", "ss"), ("s", "")];
    if let Some((suffix, by)) = rules.into_iter().find(|(suffix, _)| word.ends_with(suffix)) {
        replace(word, suffix, by);
    }
}

fn participle(word: &mut String) {
    if word.ends_with("ied") {
        return replace(word, "ied", if word.len() == 4 { "ie" } else { "i" });
    }
    if word.ends_with("eed") {
        return replace_first(word, &[("eed", "ee")]);
    }
    let stem = word.strip_suffix("ed").or_else(|| word.strip_suffix("ing"));
    let Some(stem) = stem.filter(|stem| !consonants(stem).all(|consonant| consonant)) else {
        return;
    };
    word.truncate(stem.len());
    if matches!(word.as_bytes(), [.., a, b] if a == b) && ends_in_consonant(word) {
        word.truncate(word.len() - usize::from(!word.ends_with(['l', 's', 'z'])));
    } else if ["at", "bl", "iz"].iter().any(|end| word.ends_with(end))
        || (measure(word) == 1 && ends_short(word))
    {
        word.push('e');
    }
}

/// Drops a last suffix, a silent e and a double l, where enough remains.
fn ending(word: &mut String) {
    if let Some(stem) = SINGLE_SUFFIXES.iter().find_map(|suffix| word.strip_suffix(suffix))
        && measure(stem) > 1
        && (!word.ends_with("ion") || stem.ends_with(['s', 't']))
    {
        word.truncate(stem.len());
    }
    if word.strip_suffix('e').is_some_and(|stem| measure(stem) > usize::from(ends_short(stem))) {
        word.pop();
    }
    if word.ends_with("ll") && measure(word) > 1 {
        word.pop();
    }
}

/// Applies the first rule whose suffix the word has, if what comes before that has a measure.
fn replace_first(word: &mut String, rules: &[(&str, &str)]) {
    let rule = rules.iter().find(|(suffix, _)| word.ends_with(suffix));
    if let Some((suffix, by)) =
        rule.filter(|(suffix, _)| measure(&word[..word.len() - suffix.len()]) > 0)
    {
        replace(word, suffix, by);
    }
}

fn replace(word: &mut String, suffix: &str, by: &str) {
    word.replace_range(word.len() - suffix.len().., by);
}

/// Whether each letter is a consonant. A y is one unless it follows one.
fn consonants(word: &str) -> impl Iterator<Item = bool> {
    word.bytes().scan(false, |last, letter| {
        *last = if letter == b'y' { !*last } else { !b"aeiou".contains(&letter) };
        Some(*last)
    })
}

fn ends_in_consonant(word: &str) -> bool {
    consonants(word).last() == Some(true)
}

/// How often a consonant follows a vowel.
fn measure(word: &str) -> usize {
    consonants(word).zip(consonants(word).skip(1)).filter(|&pair| pair == (false, true)).count()
}

/// Whether it ends as "hop" does, or is two letters like "ag".
fn ends_short(word: &str) -> bool {
    let end = || consonants(word).skip(word.len().saturating_sub(3));
    end().eq([false, true]) || (end().eq([true, false, true]) && !word.ends_with(['w', 'x', 'y']))
}

#[cfg(test)]
mod tests {
    /// The stems are those of NLTK 3.10.
    #[test]
    fn each_rule_gives_the_stem_of_nltk() {
        let pairs = "caresses>caress ponies>poni dies>die cats>cat died>die cried>cri feed>feed \
            agreed>agre plastered>plaster bled>bled motoring>motor sing>sing conflated>conflat \
            troubled>troubl sized>size hopping>hop falling>fall filing>file aging>age snowing>snow \
            happy>happi enjoy>enjoy skies>sky relational>relat conditionally>condit geology>geolog \
            digitizer>digit possibly>possibl hopefully>hope vietnamization>vietnam \
            sensibility>sensibl triplicate>triplic formative>form goodness>good revival>reviv \
            replacement>replac adoption>adopt opinion>opinion probate>probat rate>rate cease>ceas \
            controlling>control roll>roll syzygy>syzygi 1990s>1990";
        for (word, stem) in pairs.split(' ').map(|pair| pair.split_once('>').unwrap()) {
            assert_eq!(super::stem(word), stem);
        }
    }
}
