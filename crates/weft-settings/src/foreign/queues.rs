//! Open MPI's `btl_openib_receive_queues`, as in `P,128,64,32,32,32:S,2048,1024,128,32`.
//!
//! Each queue has a kind, a buffer size, a buffer count, a low mark and some tuning. Weft has one
//! size of buffer, so the largest count of each kind is what carries over.

#[derive(Debug, Default)]
pub struct Buffers {
    pub for_each_peer: Option<u32>,
    pub shared: Option<u32>,
}

pub fn parse(text: &str) -> Result<Buffers, String> {
    let mut buffers = Buffers::default();
    for queue in text.split(':') {
        let wrong = |why: &str| format!("in `{queue}`, {why}");
        let mut fields = queue.split(',').map(str::trim);
        let (largest, most_numbers) = match fields.next() {
            Some("P") => (&mut buffers.for_each_peer, 5),
            Some("S" | "X") => (&mut buffers.shared, 6),
            _ => return Err(wrong("the kind must be P, S or X")),
        };
        // An empty field stands for its default.
        let number = |field: &str| (!field.is_empty()).then(|| field.parse::<u32>()).transpose();
        let numbers: Vec<_> = (fields.map(number).collect::<Result<_, _>>())
            .map_err(|_| wrong("only whole numbers may follow the kind"))?;
        let [Some(1..), Some(count @ 1..), ref rest @ ..] = numbers[..] else {
            return Err(wrong("a buffer size and a buffer count must follow the kind"));
        };
        if numbers.len() > most_numbers {
            return Err(wrong(&format!("at most {most_numbers} numbers may follow the kind")));
        }
        if matches!(rest, &[Some(low), ..] if low >= count) {
            return Err(wrong("the low mark must be less than the buffer count"));
        }
        *largest = Some(count).max(*largest);
    }
    Ok(buffers)
}
