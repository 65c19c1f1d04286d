//! `belayer risk`.

use crate::support::*;

#[tokio::test]
async fn each_line_gets_one_rating_whatever_is_wrong_with_it() {
    let huge = json!("(".repeat(1 << 20));
    let input = format!("\u{feff}\"df -h\"\r\n\n{huge}\nls\n\"\\ud800\"\n\"ls \\u202e\"\n\"mkfs.ext4 /dev/sdz9\"");
    let ratings = Program::new(env!("CARGO_BIN_EXE_belayer"), &["risk", "--shell", "Bash"]).input(&input).lines().await;
    assert_eq!(ratings.each("level"), ["low", "high", "high", "high", "high", "critical"]);
    assert_has(ratings[1]["reasons"][0].str(), "too long");
    assert_has(ratings[2]["reasons"][0].str(), "not a JSON string");
}
