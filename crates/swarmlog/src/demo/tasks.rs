//! The script of the simulated agents. Nothing in it happened.

pub struct Task {
    pub name: &'static str,
    pub request: &'static str,
    pub errands: &'static [Errand],
    pub answer: &'static str,
}

/// What the coordinator hands to another agent.
pub struct Errand {
    pub agent: &'static str,
    pub ask: &'static str,
    pub tool: &'static str,
    pub arguments: &'static str,
    pub result: &'static str,
    pub report: &'static str,
}

pub const TASKS: &[Task] = &[
    Task {
        name: "investigate slow checkout",
        request: "Checkout has been slow since about 14:00. Find out why, and say what to do.",
        errands: &[
            Errand {
                agent: "metrics-analyst",
                ask: "Which part of checkout became slower at 14:00?",
                tool: "query_metrics",
                arguments: r#"{"service":"checkout","metric":"p99_ms","by":"dependency"}"#,
                result: r#"{"payments":[88,91],"inventory":[42,1870],"tax":[19,20]}"#,
                report: "Calls to inventory went from 42 ms to 1,870 ms. The others are unchanged.",
            },
            Errand {
                agent: "release-tracker",
                ask: "What was deployed between 13:30 and 14:10?",
                tool: "list_deploys",
                arguments: r#"{"from":"13:30","to":"14:10"}"#,
                result: r#"[{"service":"inventory","version":"4.12.0","at":"13:58"}]"#,
                report: "Only inventory 4.12.0, at 13:58.",
            },
            Errand {
                agent: "log-reader",
                ask: "Are there new warnings in the logs since 14:00?",
                tool: "search_logs",
                arguments: r#"{"level":"warn","since":"14:00"}"#,
                result: r#"{"count":3114,"top":"slow query: full scan of stock_levels"}"#,
                report: "There are 3,114 warnings, nearly all about a full scan of stock_levels.",
            },
        ],
        answer: "Inventory 4.12.0, deployed at 13:58, scans the whole stock_levels table on each \
            lookup. That took its calls from 42 ms to 1,870 ms. Roll it back now, and add an \
            index before it ships again.",
    },
    Task {
        name: "answer refund request",
        request: "Order 70412 arrived with a cracked lid. Can it be refunded?",
        errands: &[
            Errand {
                agent: "order-clerk",
                ask: "Look up order 70412.",
                tool: "get_order",
                arguments: r#"{"order":70412}"#,
                result: r#"{"item":"glass teapot","total":"34.00 EUR","delivered_days_ago":3}"#,
                report: "It is a glass teapot for 34.00 EUR, delivered three days ago.",
            },
            Errand {
                agent: "policy-checker",
                ask: "What applies to goods that were damaged in transit?",
                tool: "search_policies",
                arguments: r#"{"query":"damaged in transit","limit":1}"#,
                result: r#"{"section":"4.2","days":30,"return_needed_above":"50.00 EUR"}"#,
                report: "Section 4.2 refunds in full within 30 days, with no return up to 50 EUR.",
            },
        ],
        answer: "Yes. The teapot came three days ago, well within the 30 days for damaged goods, \
            so the full 34.00 EUR can be refunded. There is no need to send it back.",
    },
    Task {
        name: "review pull request",
        request: "Review the change that adds retries to the upload client.",
        errands: &[
            Errand {
                agent: "code-reader",
                ask: "Read the diff, and look for faults in the retry loop.",
                tool: "read_diff",
                arguments: r#"{"branch":"retry-uploads","path":"src/upload.py"}"#,
                result: "+ while True:\n+     try:\n+         return send(part)\n+     except \
                    OSError:\n+         continue",
                report: "The loop has no limit and no pause, so an outage would make it spin.",
            },
            Errand {
                agent: "test-runner",
                ask: "Run the upload tests on the branch.",
                tool: "run_tests",
                arguments: r#"{"branch":"retry-uploads","filter":"upload"}"#,
                result: r#"{"passed":27,"failed":0,"uncovered_lines":[61,62]}"#,
                report: "All 27 tests pass, but none of them reaches the new except branch.",
            },
        ],
        answer: "Changes are needed. Give the retry loop a limit and a growing pause, and add a \
            test in which the first attempt fails, since no test reaches that branch yet.",
    },
    Task {
        name: "forecast storage",
        request: "When will the reporting database run out of disk?",
        errands: &[Errand {
            agent: "metrics-analyst",
            ask: "How full is the reporting database, and how fast does it grow?",
            tool: "query_metrics",
            arguments: r#"{"service":"reporting-db","metric":"disk_gb","days":30}"#,
            result: r#"{"capacity":2000,"used":1640,"growth_per_day":9}"#,
            report: "It uses 1,640 of 2,000 GB, and grows by 9 GB a day.",
        }],
        answer: "In about 40 days: 360 GB are free, and it grows by 9 GB a day. Enlarge the \
            volume within the month, or move the oldest partitions to cold storage.",
    },
];
