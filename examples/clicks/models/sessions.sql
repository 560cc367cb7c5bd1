SELECT window_start, window_end, count(*) AS clicks, round(epoch(max(clicked_at) - min(clicked_at))) AS seconds
FROM session(clicks, clicked_at, gap => INTERVAL '20 seconds')
GROUP BY window_start, window_end
